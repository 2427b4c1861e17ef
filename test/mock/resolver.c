/*
 * resolver.c
 *	  A getaddrinfo() for LD_PRELOAD that a test controls, and that asks no name server.
 *
 * A look-up of a name adds a line to the file "lookups" in the directory that
 * MOCK_RESOLVER names.  It then hangs until that directory has a file of the same
 * name, which lists the addresses.  With none, the name does not exist.
 */
#define _GNU_SOURCE

#include <dlfcn.h>
#include <limits.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef int (*GetAddrInfo)(const char *, const char *, const struct addrinfo *,
						   struct addrinfo **);

static FILE *
open_file(const char *name, const char *mode)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", getenv("MOCK_RESOLVER"), name);
	return fopen(path, mode);
}

int
getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
			struct addrinfo **result)
{
	GetAddrInfo		  real = (GetAddrInfo) dlsym(RTLD_NEXT, "getaddrinfo");
	struct addrinfo	  numeric = hints ? *hints : (struct addrinfo){0};
	struct addrinfo **end = result;
	char			  address[64];
	FILE			 *file;
	int				  status;

	numeric.ai_flags |= AI_NUMERICHOST;
	status = real(name, service, &numeric, result);
	if (status != EAI_NONAME || name == NULL ||
		(hints && hints->ai_flags & AI_NUMERICHOST))
		return status;

	if ((file = open_file("lookups", "a")) == NULL)
		return EAI_SYSTEM;
	fprintf(file, "%s\n", name);
	fclose(file);
	while ((file = open_file(name, "r")) == NULL)
		usleep(200000);

	*result = NULL;
	while (fscanf(file, "%63s", address) == 1 &&
		   real(address, service, &numeric, end) == 0)
	{
		while (*end != NULL)
			end = &(*end)->ai_next;
	}
	fclose(file);
	return *result != NULL ? 0 : EAI_NONAME;
}
