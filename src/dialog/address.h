/*
 * address.h
 *	  The addresses that routes give.
 */
#ifndef BROKER_ADDRESS_H
#define BROKER_ADDRESS_H

#define DEFAULT_BROKER_PORT 4022
#define MAX_HOST_BYTES 255

typedef enum AddressKind
{
	ADDRESS_MALFORMED,
	ADDRESS_LOCAL,
	ADDRESS_SERVER, /* the name of a foreign server */
	ADDRESS_TCP,
	ADDRESS_TRANSPORT
} AddressKind;

typedef struct HostPort
{
	char host[MAX_HOST_BYTES + 1]; /* without the brackets of an IPv6 address */
	int	 port;
} HostPort;

extern const char *address_read_host_port(const char *text, HostPort *result);
extern bool		   address_read_prefix(const char *service, HostPort *result);
extern AddressKind address_read(const char *address, HostPort *result);

#endif
