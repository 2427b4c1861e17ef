/*
 * address.c
 *	  Fuzzes the reader of routes' addresses.
 *
 * Sources: dialog/address.c
 */
#include "postgres.h"

#include "dialog/address.h"
#include "shim.h"

static void
check(const HostPort *place, const char *text)
{
	if (place->port < 1 || place->port > PG_UINT16_MAX || place->host[0] == '\0' ||
		strstr(text, place->host) == NULL || strpbrk(place->host, " ,'=/\\") != NULL)
		abort();
}

void
fuzz_one(const char *data, size_t len)
{
	char	*text = pnstrdup(data, len);
	HostPort place;

	if (address_read(text, &place) == ADDRESS_TCP)
		check(&place, text);
	if (address_read_prefix(text, &place))
		check(&place, text);
	if (address_read_host_port(text, &place) != NULL)
		check(&place, text);
}
