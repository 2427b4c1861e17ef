/*
 * worker.h
 *	  The state of the program as a whole.
 */
#ifndef WORKER_WORKER_H
#define WORKER_WORKER_H

extern bool worker_is_stopping(void);
extern bool worker_grace_is_over(void);
extern void worker_end_grace(void);
extern void worker_note_failure(void);
extern void worker_fail(const char *format, ...) pg_attribute_printf(1, 2);

#endif
