/*
 * queue_changes.c
 *	  The trigger that enqueues row changes.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "commands/trigger.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/lsyscache.h"

#include "api/args.h"
#include "base/compat.h"
#include "base/limits.h"
#include "job/job.h"

/*
 * Neither the search_path nor the rights of whoever writes the table may choose
 * the queue, so a bare name is sought in the table's schema, and then in public.
 */
static Oid
find_trigger_queue(Relation table, const char *name)
{
	RangeVar *range = makeRangeVarFromNameList(stringToQualifiedNameList(name, NULL));
	Oid		  relation =
		get_relname_relid(range->relname, range->schemaname ?
											  get_namespace_oid(range->schemaname, true) :
											  RelationGetNamespace(table));

	if (!OidIsValid(relation) && range->schemaname == NULL)
		relation = get_relname_relid(range->relname, get_namespace_oid("public", true));
	if (!OidIsValid(relation))
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("queue \"%s\" does not exist", name),
				 errhint("Qualify it, unless it is in the table's schema or in public.")));
	return relation;
}

/* Whatever a writer has set, equal values must make one key. */
static char *
with_fixed_settings(HeapTuple row, TupleDesc desc, int number)
{
	static const char *const settings[][2] = {
		{"bytea_output", "hex"},	 {"datestyle", "ISO"},
		{"extra_float_digits", "1"}, {"intervalstyle", "postgres"},
		{"lc_monetary", "C"},		 {"search_path", "pg_catalog, pg_temp"},
		{"timezone", "UTC"},
	};
	int	  level = NewGUCNestLevel();
	char *value;

	for (size_t i = 0; i < lengthof(settings); i++)
		(void) set_config_option(settings[i][0], settings[i][1], PGC_USERSET,
								 PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	value = SPI_getvalue(row, desc, number);
	AtEOXact_GUC(true, level);
	return value;
}

/* The usual types of a key, which can be spared that. */
static bool
ignores_settings(Oid type)
{
	return type == INT4OID || type == INT8OID || type == TEXTOID || type == VARCHAROID ||
		   type == UUIDOID;
}

static text *
key_of_row(Relation table, HeapTuple row, const char *column)
{
	TupleDesc desc = RelationGetDescr(table);
	int		  number = SPI_fnumber(desc, column);
	char	 *key;

	if (number <= 0)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_COLUMN),
						errmsg("column \"%s\" of relation \"%s\" does not exist", column,
							   RelationGetRelationName(table)),
						errhint("The trigger's second argument names the key column.")));
	key = ignores_settings(SPI_gettypeid(desc, number)) ?
			  SPI_getvalue(row, desc, number) :
			  with_fixed_settings(row, desc, number);
	return key ? check_key(cstring_to_text(key)) : NULL;
}

static void
append_row(StringInfo json, const char *member, Relation table, HeapTuple row)
{
	appendStringInfo(json, ", \"%s\": %s", member,
					 row ?
						 TextDatumGetCString(
							 DirectFunctionCall1(row_to_json,
												 heap_copy_tuple_as_datum(row,
																		  RelationGetDescr(
																			  table)))) :
						 "null");
}

static bytea *
describe_change(Relation table, HeapTuple old, HeapTuple new)
{
	StringInfoData json;

	initStringInfo(&json);
	appendStringInfo(&json, "{\"op\": \"%s\", \"schema\": ",
					 old == NULL ? "INSERT" :
					 new == NULL ? "DELETE" :
								   "UPDATE");
	escape_json(&json, get_namespace_name(RelationGetNamespace(table)));
	appendStringInfoString(&json, ", \"table\": ");
	escape_json(&json, RelationGetRelationName(table));
	append_row(&json, "old", table, old);
	append_row(&json, "new", table, new);
	appendStringInfoChar(&json, '}');
	return body_of(PointerGetDatum(cstring_to_text_with_len(json.data, json.len)),
				   TEXTOID);
}

API_FUNCTION(broker_queue_changes);
Datum
broker_queue_changes(PG_FUNCTION_ARGS)
{
	TriggerData *data = (TriggerData *) fcinfo->context;
	JobOptions	 options = {.type = "DEFAULT", .priority = PRIORITY_DEFAULT};
	HeapTuple	 old;
	HeapTuple new;
	Relation table;
	bytea	*body;

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_AFTER(data->tg_event) ||
		!TRIGGER_FIRED_FOR_ROW(data->tg_event) || data->tg_trigger->tgnargs < 1 ||
		data->tg_trigger->tgnargs > 2)
		ereport(ERROR,
				(errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				 errmsg(
					 "broker_queue_changes() must be an AFTER ROW trigger with one or two arguments"),
				 errhint(
					 "Write AFTER ... FOR EACH ROW EXECUTE FUNCTION broker_queue_changes('queue' "
					 "[, 'key_column']).")));

	table = data->tg_relation;
	old = TRIGGER_FIRED_BY_INSERT(data->tg_event) ? NULL : data->tg_trigtuple;
	new =
		TRIGGER_FIRED_BY_INSERT(data->tg_event) ? data->tg_trigtuple : data->tg_newtuple;

	/* Casts and output functions may be user code, so they run first. */
	body = describe_change(table, old, new);
	if (data->tg_trigger->tgnargs == 2)
		options.key = key_of_row(table, new ? new : old, data->tg_trigger->tgargs[1]);
	api_enter();
	(void) job_enqueue(find_trigger_queue(table, data->tg_trigger->tgargs[0]),
					   table->rd_rel->relowner, &options, &body, 1);
	return PointerGetDatum(NULL);
}
