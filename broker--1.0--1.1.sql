/* broker--1.0--1.1.sql */

\echo Use "ALTER EXTENSION broker UPDATE TO '1.1'" to load this file. \quit

-- Nothing that a user has put in the target schema may be run by this script.
SET LOCAL search_path = pg_catalog, pg_temp;
