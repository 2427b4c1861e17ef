/*
 * tsql_session.h
 *	  What a converted routine and its caller tell each other besides their arguments.
 */
#ifndef BROKER_TSQL_SESSION_H
#define BROKER_TSQL_SESSION_H

#include "datatype/timestamp.h"

/*
 * Each time here is the start of the client's command in which a field was set.  A
 * later command ignores the field, so a failed call leaves nothing behind.
 */
typedef struct CallState
{
	int32			return_code;
	bool			expected; /* the next routine is to hand over its error */
	TimestampTz		expected_in;
	bool			in_try; /* that routine runs inside a TRY block of some caller */
	struct varlena *error;	/* the error that the last routine has handed over */
	struct varlena *outputs; /* the values of sp_executesql's parameters after it has run */
	struct varlena *handled; /* the error of a caller's CATCH block */
	TimestampTz		handled_in;
} CallState;

extern CallState tsql_call;

extern void	 tsql_expect_error(bool in_try);
extern bool	 tsql_caller_catches(void);
extern bool	 tsql_called_by_client(void);
extern void	 tsql_set_outputs(Datum outputs);
extern List *tsql_arg_texts(FunctionCallInfo fcinfo, int n);

#endif
