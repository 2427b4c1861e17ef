/*
 * migration.h
 *	  Unpacks the arguments of the functions that take T-SQL.
 */
#ifndef BROKER_MIGRATION_H
#define BROKER_MIGRATION_H

#include "fmgr.h"

#include "tsql/tsql.h"

extern char			*tsql_to_utf8(const char *string, int len);
extern NameMap		*tsql_arg_variables(FunctionCallInfo fcinfo, int n);
extern ScriptOptions tsql_script_options(NameMap *variables, bool convert);
extern ScriptFile	*tsql_file(Datum value, Oid type, const char *name);

#endif
