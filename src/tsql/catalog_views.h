/*
 * catalog_views.h
 *	  The views of SQL Server that a script may ask about.  Private to this directory.
 */
#ifndef BROKER_CATALOG_VIEWS_H
#define BROKER_CATALOG_VIEWS_H

#include "tsql/parser.h"

typedef enum Contents
{
	HAS_DEFINITIONS, /* named by bytes, in no schema */
	HAS_COLLECTIONS,
	HAS_NOTIFICATIONS,
	HAS_ENDPOINTS,
	HAS_DATABASES,
	HAS_SCHEMAS,
	HAS_ROLES,
	HAS_QUEUES,
	HAS_ROUTINES,
	HAS_RELATIONS,
	HAS_OBJECTS, /* any of the last three */
} Contents;

typedef struct CatalogView
{
	const char *name;
	Contents	contents;
	const char *equivalent;
	const char *columns; /* that mean the same in both, other than the name */
} CatalogView;

/* What a query asks. */
typedef struct Question
{
	const CatalogView *view;
	Contents		   contents; /* the view's, narrowed by a test of the type */
	char			  *schemas_alias;
	ObjectName		   sought;
	bool			   by_id;	 /* the name is resolved, not matched in every schema */
	bool			   narrowed; /* to the broker's endpoint, or to this database */
	List			  *filters;
} Question;

extern const CatalogView *catalog_view_named(const ObjectName *name);
extern Condition		 *question_condition(const Parser *p, Question *q);

#endif
