/*
 * grants.c
 *	  SQL functions that grant and revoke SEND, RECEIVE and the connect right.
 */
#include "postgres.h"

#include "api/args.h"
#include "ddl/ddl.h"

static Datum
change_send(FunctionCallInfo fcinfo, bool give)
{
	api_enter();
	grant_send(arg_string(fcinfo, 0),
			   &(Grant){give, arg_string(fcinfo, 1), arg_bool(fcinfo, 2)});
	PG_RETURN_VOID();
}

API_VARIANT(broker_grant_send, change_send, true);
API_VARIANT(broker_revoke_send, change_send, false);

static Datum
change_receive(FunctionCallInfo fcinfo, bool give)
{
	api_enter();
	grant_receive(arg_oid(fcinfo, 0),
				  &(Grant){give, arg_string(fcinfo, 1), arg_bool(fcinfo, 2)});
	PG_RETURN_VOID();
}

API_VARIANT(broker_grant_receive, change_receive, true);
API_VARIANT(broker_revoke_receive, change_receive, false);

static Datum
change_connect(FunctionCallInfo fcinfo, bool give)
{
	api_enter();
	grant_connect(&(Grant){give, arg_string(fcinfo, 0)});
	PG_RETURN_VOID();
}

API_VARIANT(broker_grant_connect, change_connect, true);
API_VARIANT(broker_revoke_connect, change_connect, false);
