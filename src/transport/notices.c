/*
 * notices.c
 *	  Asks the configuration service for a route that is missing.
 */
#include "postgres.h"

#include "transport/outbound.h"

TimestampTz
notice_missing_route(const char *service)
{
	return NEVER;
}
