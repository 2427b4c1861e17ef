/*
 * definitions.c
 *	  SQL functions that create, alter and drop definitions.
 */
#include "postgres.h"

#include "api/args.h"
#include "ddl/ddl.h"

API_FUNCTION(broker_create_xml_schema_collection);
Datum
broker_create_xml_schema_collection(PG_FUNCTION_ARGS)
{
	api_enter();
	schema_collection_create(arg_string(fcinfo, 0), DatumGetTextP(arg(fcinfo, 1)),
							 arg_bool(fcinfo, 2));
	PG_RETURN_VOID();
}

API_FUNCTION(broker_alter_xml_schema_collection);
Datum
broker_alter_xml_schema_collection(PG_FUNCTION_ARGS)
{
	api_enter();
	schema_collection_alter(arg_string(fcinfo, 0), DatumGetTextP(arg(fcinfo, 1)));
	PG_RETURN_VOID();
}

API_FUNCTION(broker_create_message_type);
Datum
broker_create_message_type(PG_FUNCTION_ARGS)
{
	api_enter();
	message_type_create(arg_string(fcinfo, 0), arg_string(fcinfo, 1),
						arg_optional_string(fcinfo, 2), arg_bool(fcinfo, 3));
	PG_RETURN_VOID();
}

API_FUNCTION(broker_alter_message_type);
Datum
broker_alter_message_type(PG_FUNCTION_ARGS)
{
	api_enter();
	message_type_alter(arg_string(fcinfo, 0), arg_optional_string(fcinfo, 1),
					   arg_optional_string(fcinfo, 2), arg_optional_strings(fcinfo, 3));
	PG_RETURN_VOID();
}

API_FUNCTION(broker_create_contract);
Datum
broker_create_contract(PG_FUNCTION_ARGS)
{
	api_enter();
	contract_create(arg_string(fcinfo, 0), arg_strings(fcinfo, 1), arg_strings(fcinfo, 2),
					arg_strings(fcinfo, 3), arg_bool(fcinfo, 4));
	PG_RETURN_VOID();
}

/* The options follow the queue, in the same order in create and in alter. */
static QueueOptions
queue_options(FunctionCallInfo fcinfo, int64 *retry_delay)
{
	*retry_delay = PG_ARGISNULL(9) ? 0 : arg_pause(fcinfo, 9);
	return (QueueOptions){.status = arg_optional_bool(fcinfo, 1),
						  .retention = arg_optional_bool(fcinfo, 2),
						  .procedure = arg_optional_string(fcinfo, 3),
						  .activation = arg_optional_bool(fcinfo, 4),
						  .max_readers = arg_optional_int32(fcinfo, 5),
						  .execute_as = arg_optional_string(fcinfo, 6),
						  .on_poison = arg_optional_string(fcinfo, 7),
						  .max_attempts = arg_optional_int32(fcinfo, 8),
						  .retry_delay = PG_ARGISNULL(9) ? NULL : retry_delay,
						  .handle_system_messages = arg_optional_bool(fcinfo, 10)};
}

API_FUNCTION(broker_create_queue);
Datum
broker_create_queue(PG_FUNCTION_ARGS)
{
	QueueOptions options;
	int64		 retry_delay;

	api_enter();

	/* Only the procedure and the role may be null. */
	for (int i = 0; i < PG_NARGS(); i++)
	{
		if (i != 3 && i != 6)
			(void) arg(fcinfo, i);
	}
	options = queue_options(fcinfo, &retry_delay);
	PG_RETURN_OID(queue_create(arg_string(fcinfo, 0), &options, arg_bool(fcinfo, 11)));
}

API_FUNCTION(broker_alter_queue);
Datum
broker_alter_queue(PG_FUNCTION_ARGS)
{
	QueueOptions options;
	int64		 retry_delay;

	api_enter();
	options = queue_options(fcinfo, &retry_delay);
	options.reset = arg_optional_strings(fcinfo, 11);
	queue_alter(arg_oid(fcinfo, 0), &options);
	PG_RETURN_VOID();
}

API_FUNCTION(broker_set_activation);
Datum
broker_set_activation(PG_FUNCTION_ARGS)
{
	QueueOptions options = {.procedure = arg_optional_string(fcinfo, 1),
							.activation = arg_optional_bool(fcinfo, 2),
							.max_readers = arg_optional_int32(fcinfo, 3),
							.execute_as = arg_optional_string(fcinfo, 4)};

	api_enter();
	queue_set_activation(arg_oid(fcinfo, 0), options, arg_bool(fcinfo, 5),
						 api_schema(fcinfo));
	PG_RETURN_VOID();
}

API_FUNCTION(broker_create_service);
Datum
broker_create_service(PG_FUNCTION_ARGS)
{
	api_enter();
	service_create(arg_string(fcinfo, 0), arg_oid(fcinfo, 1), arg_strings(fcinfo, 2),
				   arg_bool(fcinfo, 3));
	PG_RETURN_VOID();
}

API_FUNCTION(broker_alter_service);
Datum
broker_alter_service(PG_FUNCTION_ARGS)
{
	api_enter();

	/* Below, InvalidOid means that the queue stays. */
	if (!PG_ARGISNULL(1))
		(void) queue_require(arg_oid(fcinfo, 1));
	service_alter(arg_string(fcinfo, 0), PG_ARGISNULL(1) ? InvalidOid : PG_GETARG_OID(1),
				  arg_optional_strings(fcinfo, 2), arg_optional_strings(fcinfo, 3));
	PG_RETURN_VOID();
}

static PriorityOptions
priority_options(FunctionCallInfo fcinfo)
{
	return (PriorityOptions){.level = arg_optional_int32(fcinfo, 1),
							 .contract = arg_optional_string(fcinfo, 2),
							 .local_service = arg_optional_string(fcinfo, 3),
							 .remote_service = arg_optional_string(fcinfo, 4)};
}

API_FUNCTION(broker_create_priority);
Datum
broker_create_priority(PG_FUNCTION_ARGS)
{
	PriorityOptions options = priority_options(fcinfo);

	api_enter();
	(void) arg(fcinfo, 1);
	priority_create(arg_string(fcinfo, 0), &options, arg_bool(fcinfo, 5));
	PG_RETURN_VOID();
}

API_FUNCTION(broker_alter_priority);
Datum
broker_alter_priority(PG_FUNCTION_ARGS)
{
	PriorityOptions options = priority_options(fcinfo);

	api_enter();
	options.reset = arg_optional_strings(fcinfo, 5);
	priority_alter(arg_string(fcinfo, 0), &options);
	PG_RETURN_VOID();
}

static Datum
drop(FunctionCallInfo fcinfo, void (*function)(const char *, bool))
{
	api_enter();
	function(arg_string(fcinfo, 0), arg_bool(fcinfo, 1));
	PG_RETURN_VOID();
}

API_VARIANT(broker_drop_xml_schema_collection, drop, schema_collection_drop);
API_VARIANT(broker_drop_message_type, drop, message_type_drop);
API_VARIANT(broker_drop_contract, drop, contract_drop);
API_VARIANT(broker_drop_queue, drop, queue_drop);
API_VARIANT(broker_drop_service, drop, service_drop);
API_VARIANT(broker_drop_priority, drop, priority_drop);
API_VARIANT(broker_drop_route, drop, route_drop);
API_VARIANT(broker_drop_endpoint, drop, listener_drop);
API_VARIANT(broker_drop_certificate, drop, certificate_drop);
API_VARIANT(broker_drop_remote_service_binding, drop, binding_drop);

static Datum
set_enabled(FunctionCallInfo fcinfo, bool enabled)
{
	api_enter();
	database_enable(enabled);
	PG_RETURN_VOID();
}

API_VARIANT(broker_enable, set_enabled, true);
API_VARIANT(broker_disable, set_enabled, false);

static Datum
run_switch(FunctionCallInfo fcinfo, void (*function)(void))
{
	api_enter();
	function();
	PG_RETURN_VOID();
}

API_VARIANT(broker_new_identity, run_switch, database_new_identity);
API_VARIANT(broker_error_conversations, run_switch, database_error_conversations);

API_FUNCTION(broker_honor_priority);
Datum
broker_honor_priority(PG_FUNCTION_ARGS)
{
	api_enter();
	database_honor_priority(arg_bool(fcinfo, 0));
	PG_RETURN_VOID();
}
