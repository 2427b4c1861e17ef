/*
 * query.c
 *	  Reads views, as the current user.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/guc.h"

#include "operations/health.h"

/*
 * Runs a query, whose $1 is text if there is an argument.  Returns its rows as
 * arrays of strings, with NULL for a null.
 *
 * A view may call definitions_begin(), so the caller must not keep a pointer to
 * a definition across this.
 */
List *
query_rows(const char *sql, const char *argument)
{
	MemoryContext caller = CurrentMemoryContext;
	Datum		  value = argument ? CStringGetTextDatum(argument) : (Datum) 0;
	int			  settings = NewGUCNestLevel();
	List		 *rows = NIL;

	(void) set_config_option("search_path", "pg_catalog, pg_temp", PGC_USERSET,
							 PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	SPI_connect();
	if (SPI_execute_with_args(sql, argument != NULL, (Oid[]){TEXTOID}, &value, NULL, true,
							  0) != SPI_OK_SELECT)
		elog(ERROR, "could not run \"%s\"", sql);

	MemoryContextSwitchTo(caller);
	for (uint64 i = 0; i < SPI_processed; i++)
	{
		TupleDesc desc = SPI_tuptable->tupdesc;
		char	**row = palloc(desc->natts * sizeof(char *));

		for (int column = 0; column < desc->natts; column++)
			row[column] = SPI_getvalue(SPI_tuptable->vals[i], desc, column + 1);
		rows = lappend(rows, row);
	}
	SPI_finish();
	AtEOXact_GUC(true, settings);
	return rows;
}
