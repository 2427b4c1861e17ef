/*
 * text.h
 *	  Conversions between message bodies and text.
 */
#ifndef BROKER_BODY_TEXT_H
#define BROKER_BODY_TEXT_H

extern bytea *body_from_text(text *value);
extern text	 *body_to_text(bytea *body);

#endif /* BROKER_BODY_TEXT_H */
