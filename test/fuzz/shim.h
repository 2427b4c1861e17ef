/*
 * shim.h
 *	  Lets code that is written for the server run under libFuzzer.
 *
 * shim.c supplies palloc, ereport, lists and the like; strings and encodings
 * come from the server's own libpgcommon.  The database is UTF8.
 *
 * A target is a file NAME.c here that defines fuzz_one(), and has a line
 * "Sources: ..." in its opening comment that lists the files of src/ it needs.
 * It may have inputs to start from in NAME.seeds/, and words in NAME.dict.
 */
#ifndef BROKER_FUZZ_SHIM_H
#define BROKER_FUZZ_SHIM_H

/*
 * Tries one input.  An ERROR ends it quietly, unless it lacks a SQLSTATE or a
 * hint, or is not valid UTF-8.  All that it allocated is then freed.
 */
extern void fuzz_one(const char *data, size_t len);

/* The bytes that this input has allocated so far */
extern size_t fuzz_allocated(void);

/* Crashes if the string is null or is not valid UTF-8. */
extern void fuzz_check_text(const char *text);

#endif
