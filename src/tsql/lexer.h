/*
 * lexer.h
 *	  Splits T-SQL into tokens.
 */
#ifndef BROKER_LEXER_H
#define BROKER_LEXER_H

#include "tsql/tsql.h"

#define NO_BREAK_SPACE "\xC2\xA0"

typedef enum TokenKind
{
	TOKEN_END,
	TOKEN_GO,		 /* with its count, if it has one */
	TOKEN_DIRECTIVE, /* a whole line meant for sqlcmd */
	TOKEN_WORD,
	TOKEN_VARIABLE,
	TOKEN_QUOTED_NAME,
	TOKEN_STRING,
	TOKEN_NUMBER,
	TOKEN_SYMBOL,
} TokenKind;

typedef struct Token
{
	TokenKind	kind;
	const char *start;
	int			len;
	Position	position;
} Token;

/* A stretch of the source that took the place of a $(name), of so many columns. */
typedef struct Filling
{
	int start;
	int end;
	int columns;
} Filling;

/* To look ahead, or to go back, copy it. */
typedef struct Lexer
{
	Token		token;
	Token		previous;
	const char *next;
	Position	position;	/* of next */
	bool		fresh_line; /* no token since the line began */
	bool		pinned; /* the text came from a string, whose position stands for all */
	const char *source;
	const Filling *filling; /* the first not yet passed; the last one starts at INT_MAX */
} Lexer;

extern void lexer_start(Lexer *lexer, const char *source, const Position *pin);
extern void lexer_start_filled(Lexer *lexer, const char *source, const Filling *fillings);
extern void lexer_advance(Lexer *lexer);
extern int	lexer_space_length(const char *c);
extern int	lexer_reference_length(const char *c);
extern char *token_value(const Token *token);

/* sqlcmd.c */
extern void lexer_start_script(Lexer *lexer, const char *source, NameMap *variables);

#endif
