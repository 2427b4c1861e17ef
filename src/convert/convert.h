/*
 * convert.h
 *	  Converts the syntax trees of T-SQL's tables, routines and batches to SQL.
 *
 * A conversion is exact, or else the construct is "manual": it is reported with
 * advice, and the draft raises an error in its place.  docs/architecture.md says
 * how transactions and errors keep their meaning.
 */
#ifndef BROKER_CONVERT_H
#define BROKER_CONVERT_H

#include "tsql/output.h"
#include "tsql/syntax.h"

/* How a batch is run */
typedef struct BatchOptions
{
	bool  caller_catches; /* an error is to be handed to the caller's CATCH */
	List *arguments;	  /* for the script's parameters, as text; a member may be NULL */
} BatchOptions;

/* Gives each unit of the script its SQL, or makes it unsupported. */
extern void convert_script(Script *script, const SqlStyle *style);

/* Returns a DO command.  Raises an error if something in the batch is manual. */
extern char *convert_batch(const Script *script, const SqlStyle *style, Step *batch,
						   const BatchOptions *options);

#endif
