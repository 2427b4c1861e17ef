/*
 * limits.h
 *	  The limits that the manual states.
 */
#ifndef BROKER_LIMITS_H
#define BROKER_LIMITS_H

#define BROKER_MAX_BODY_BYTES ((Size) 256 * 1024 * 1024)
#define BROKER_MAX_NAME_CHARS 256
#define BROKER_MAX_KEY_CHARS 256
#define BROKER_MAX_DESCRIPTION_CHARS 3000
#define BROKER_MAX_READERS 32767

#define PRIORITY_LOWEST 1
#define PRIORITY_DEFAULT 5
#define PRIORITY_HIGHEST 10

#endif
