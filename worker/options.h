/*
 * options.h
 *	  The command line of broker-worker.
 */
#ifndef WORKER_OPTIONS_H
#define WORKER_OPTIONS_H

#include "loop.h"

#define EXIT_USAGE 2

typedef struct Strings
{
	const char **items;
	int			 count;
} Strings;

typedef struct Options
{
	Strings		databases; /* at least one; "" leaves all to libpq's defaults */
	Strings		queues;
	Strings		headers;
	int			jobs;
	Millis		lease;
	const char *lease_interval; /* the same, for SQL */
	Millis		timeout;		/* 0 for none */
	Millis		grace;
	bool		drain;
	bool		activate;
	const char *url;	 /* NULL if there is a command */
	char	  **command; /* NULL if there is a URL */
} Options;

extern Options options;

extern void options_parse(int argc, char **argv);

#define usage_error(...) \
	do \
	{ \
		pg_log_error(__VA_ARGS__); \
		pg_log_error_hint("Try \"broker-worker --help\" for more information."); \
		exit(EXIT_USAGE); \
	} while (0)

#endif
