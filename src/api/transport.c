/*
 * transport.c
 *	  The procedure that peers call.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "tcop/utility.h"

#include "api/args.h"
#include "base/compat.h"
#include "transport/transport.h"

API_FUNCTION(broker_deliver);
Datum
broker_deliver(PG_FUNCTION_ARGS)
{
	bytea	 *part = DatumGetByteaPP(arg(fcinfo, 0));
	bool	  more = arg_bool(fcinfo, 1);
	bytea	 *reply;
	TupleDesc desc;
	Datum	  result;

	PreventCommandDuringRecovery("broker.deliver()");
	PreventCommandIfReadOnly("broker.deliver()");
	if (!api_may_commit(fcinfo))
		ereport(ERROR,
				(errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				 errmsg(
					 "broker.deliver() cannot run inside a transaction block or a function"),
				 errhint("It commits before it answers.")));
	definitions_begin();
	(void) get_call_result_type(fcinfo, NULL, &desc);
	desc = BlessTupleDesc(desc);

	SPI_connect_ext(SPI_OPT_NONATOMIC);
	reply = deliver_batch(part, more, SPI_commit);
	result = PointerGetDatum(
		SPI_returntuple(heap_form_tuple(desc, &(Datum){PointerGetDatum(reply)},
										&(bool){reply == NULL}),
						desc));
	SPI_finish();
	return result;
}
