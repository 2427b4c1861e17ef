/*
 * tsql_session.h
 *	  What a converted routine and its caller tell each other besides their arguments.
 */
#ifndef BROKER_TSQL_SESSION_H
#define BROKER_TSQL_SESSION_H

#include "datatype/timestamp.h"

/* A time is the start of the client's command, so that an error leaves nothing for the next. */
typedef struct CallState
{
	int32			return_code;
	bool			expected; /* the next routine is to hand over its error */
	TimestampTz		expected_in;
	struct varlena *error;	 /* that the last routine has handed over */
	struct varlena *outputs; /* of sp_executesql */
	struct varlena *handled; /* the error of a caller's CATCH block */
	TimestampTz		handled_in;
} CallState;

extern CallState tsql_call;

extern void	 tsql_expect_error(void);
extern bool	 tsql_caller_catches(void);
extern void	 tsql_set_outputs(Datum outputs);
extern List *tsql_arg_texts(FunctionCallInfo fcinfo, int n);

#endif
