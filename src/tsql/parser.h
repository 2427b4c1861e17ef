/*
 * parser.h
 *	  What the parts of the T-SQL parser share.  Private to this directory.
 *
 * The parser descends recursively.  Where it tries a reading and goes back, it
 * does so a fixed number of times for a statement, so its time is linear.
 *
 * A "phrase" is keywords and symbols with one space between them, in capitals.
 */
#ifndef BROKER_PARSER_H
#define BROKER_PARSER_H

#include "tsql/lexer.h"

/* Statements that may or may not run.  What they assign is unknown after them. */
typedef struct Branch
{
	bool closed;
	int	 first; /* the number of its first statement; 0 for the whole script */
} Branch;

typedef struct Batch Batch;

/* How likely a statement is to raise an error, and what SQL Server then does outside a TRY */
typedef enum ErrorForce
{
	ERROR_INCIDENTAL, /* a query or a write, whose failure a CATCH block may test for */
	ERROR_POSSIBLE,	  /* code that we cannot see, which may be a check */
	ERROR_GOES_ON,
	ERROR_ENDS_BATCH,
	ERROR_ENDS_SCRIPT,
} ErrorForce;

typedef struct Parser
{
	Lexer				 lexer;
	const ScriptOptions *options;
	Script				*script;
	List				*output;	/* the statements of the innermost block */
	Statement			*statement; /* the one being read */
	List				*calls;		/* its calls */
	Condition	 *condition; /* its condition, if it is an IF and that is understood */
	MemoryContext scratch;	 /* for what does not outlast it */
	MemoryContext batch_context; /* reset at each GO */
	const char	 *start;		 /* its text */
	int			  depth;
	const char	 *database;			 /* named by the last USE */
	const char	 *database_utf8;	 /* the same, for DB_NAME() */
	bool		  database_in_doubt; /* that USE may not have run */
	NameSet		 *queues;			 /* those that the script creates */
	NameMap		 *variables;		 /* T-SQL's own, of this batch; may be NULL */
	Branch		 *branch;
	Batch		 *batch;
	Statement	 *loop;				  /* the outermost WHILE around, if any */
	bool		  unreachable;		  /* this branch never runs */
	size_t		  computed;			  /* bytes of all the strings worked out so far */
	bool		  returns;			  /* this batch has a RETURN */
	const char	 *database_at_return; /* at its first that may be reached */
	int			  file;

	/* For the syntax tree; see grammar.h. */
	uint32		uses;	   /* of the step being read */
	const char *commented; /* comments up to here have found their step */
	bool		in_routine;
	bool		nulls_compare; /* the script has SET ANSI_NULLS OFF */
} Parser;

#define TRIGGER_IS_ENABLED "A converted trigger is enabled when it is created."

/* The note of a guard that is not followed */
#define GUARD_NOTE \
	"It is not followed, so the script fails on reaching it if it might stop or undo an applied statement."

#define current(p) (&(p)->lexer.token)
#define advance(p) lexer_advance(&(p)->lexer)

/* tokens.c */
extern bool	 token_is(const Token *token, const char *word);
extern bool	 token_in(const Token *token, const char *words);
extern Token peek(const Parser *p);
extern bool	 looking_at(const Parser *p, const char *phrase);
extern bool	 take(Parser *p, const char *phrase);
extern void	 expect(Parser *p, const char *phrase);
extern void	 syntax_error(const Parser *p, const char *expected);
extern void	 check_depth(const Parser *p, int depth);
extern char *text_since(const Parser *p, const char *start);
extern bool	 expect_on_off(Parser *p);
extern int32 expect_integer(Parser *p);

/* names.c */
extern bool		   at_name(const Parser *p);
extern char		  *checked_name(const char *utf8, Position position);
extern char		  *fold_name(char *name);
extern char		  *expect_name(Parser *p, const char *what);
extern char		  *expect_string(Parser *p, const char *what);
extern ObjectName *simple_name(char *name, Position position);
extern ObjectName *role_named(const Parser *p, char *name, Position position);
extern ObjectName *take_object_name(Parser *p);
extern ObjectName *fold_object_name(const Parser *p, ObjectName *name);
extern ObjectName *expect_object_name(Parser *p, const char *what);
extern ObjectName *expect_queue(Parser *p);
extern char		  *flat_name(const ObjectName *name);
extern char		  *note_database(Parser *p, char *name);

/* calls.c */
extern Statement *start_statement(Parser *p, StatementKind kind);
extern void		  finish_statement(Parser *p);
extern Argument	 *make_argument(const char *name, ArgumentKind kind, const void *value);
extern Call		 *add_call(Parser *p, const char *function);
extern Call		 *add_named_call(Parser *p, const char *verb, const char *noun);
extern void pass(Call *call, const char *name, ArgumentKind kind, const void *value);
extern void pass_bool(Call *call, const char *name, bool value);
extern void pass_integer(Call *call, const char *name, int32 value);
extern void set_label(Parser *p);
extern void set_aside(Parser *p, StatementKind kind, const char *note);
extern void ignore_clause(Parser *p, const Token *first, const char *note);
extern void take_authorization(Parser *p);
extern bool take_option(Parser *p, const char *phrase, List **seen);

#define ignore_statement(p, note) set_aside(p, STMT_IGNORED, note)

/* statements.c */
extern bool at_block_end(const Parser *p);
extern bool take_block_start(Parser *p);
extern long batch_count(const Parser *p);
extern void place_statement(Parser *p);

/* units.c */
extern bool	 take_unit(Parser *p);
extern List *parse_batches(Parser *p);
extern List *parse_parameters(Parser *p);

/* skip.c */
extern bool	 at_goto_label(const Parser *p);
extern bool	 at_verb(const Parser *p);
extern char *first_words(const Parser *p);
extern void	 skip_statement(Parser *p);
extern void	 skip_rest_of_statement(Parser *p);
extern bool	 is_reserved(const Token *token);
extern bool	 at_statement_end(const Parser *p);
extern void	 skip_parentheses(Parser *p);
extern void	 skip_expression(Parser *p);
extern void	 skip_condition(Parser *p);
extern void	 mark_unsupported(Parser *p, const char *advice);
extern void	 skip_unsupported(Parser *p, const char *advice);
extern bool	 take_other_statement(Parser *p);

/* guards.c */
extern Guards *guards_create(void);
extern void	   guards_begin_batch(Parser *p);
extern void	   guards_end_batch(Parser *p);
extern void	   guards_parse_try(Parser *p, void (*parse_try)(Parser *),
								void (*parse_catch)(Parser *));
extern void	   guards_exit_on_error(Parser *p, bool exits);
extern void	   guards_note_label(Parser *p, const Token *label);
extern void	   guards_note_begin(Parser *p);
extern void	   guards_note_commit(Parser *p);
extern int	   guards_seen(const Parser *p);
extern void	   guard_return(Parser *p);
extern void	   guard_goto(Parser *p, const Token *label);
extern void	   guard_error(Parser *p, ErrorForce force);
extern void	   guard_option(Parser *p, const Token *option, bool on);
extern void	   guard_command(Parser *p, bool discards_batch, bool ends_script);
extern void	   guard_rollback(Parser *p);

/* session.c */
extern bool note_directive(Parser *p);
extern void parse_directive(Parser *p);
extern bool take_session_statement(Parser *p);

/* values.c */
extern void	 count_computed(Parser *p, size_t bytes);
extern char *take_value(Parser *p);
extern bool	 take_assignment(Parser *p);
extern void	 forget_variable(Parser *p, const Token *variable);

/* conditions.c */
extern Condition *make_condition(ConditionKind kind, List *operands);
extern Condition *negation_of(Condition *condition);
extern bool		  reads_catalog(const Condition *condition);
extern Condition *parse_condition(Parser *p);

/* catalog_views.c */
extern Condition *endpoint_exists(char *name);

/* catalog_queries.c */
extern Condition *take_existence_test(Parser *p);

/* definitions.c, dialog_objects.c, network_objects.c, permissions.c */
extern bool	 take_definition(Parser *p);
extern void	 parse_message_type(Parser *p, Call *call, bool create);
extern void	 parse_schema_collection(Parser *p, Call *call, bool create);
extern void	 parse_contract(Parser *p, Call *call, bool create);
extern void	 parse_queue(Parser *p, Call *call, bool create);
extern void	 parse_service(Parser *p, Call *call, bool create);
extern void	 parse_priority(Parser *p, Call *call, bool create);
extern void	 parse_route(Parser *p, Call *call, bool create);
extern void	 parse_endpoint(Parser *p, Call *call, bool create);
extern void	 parse_binding(Parser *p, Call *call, bool create);
extern void	 parse_notification(Parser *p, Call *call, bool create);
extern List *parse_notification_scope(Parser *p);
extern bool	 take_permission(Parser *p);

#endif
