-- A script for pgbench: a client that orders jobs of the workshop.
CALL produce(:client_id);
\sleep :pause ms
