/*
 * error.h
 *	  The body of an Error message.
 */
#ifndef BROKER_BODY_ERROR_H
#define BROKER_BODY_ERROR_H

extern bytea *body_make_error(int32 code, const char *description);
extern void	  body_parse_error(bytea *body, int32 *code, text **description);

#endif /* BROKER_BODY_ERROR_H */
