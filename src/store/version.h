/*
 * version.h
 *	  Says whether this database has the version of the extension that the
 *	  library was built for.
 */
#ifndef BROKER_VERSION_H
#define BROKER_VERSION_H

/* The same as default_version in broker.control. */
#define EXTENSION_VERSION "1.1"

typedef enum ExtensionState
{
	EXTENSION_ABSENT,
	EXTENSION_OUTDATED, /* it has another version, or one of its scripts is running */
	EXTENSION_CURRENT
} ExtensionState;

extern ExtensionState extension_state(void);
extern void			  extension_report_unusable(int elevel, ExtensionState state);

#endif
