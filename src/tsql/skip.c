/*
 * skip.c
 *	  Passes over T-SQL that we do not run.
 *
 * Semicolons are optional, so a statement ends where the next one starts: at a
 * reserved word outside parentheses, unless the statement can go on with that
 * word.  The body of a routine has no such end, and takes the rest of its batch.
 */
#include "postgres.h"

#include "tsql/parser.h"

#define VERBS \
	"ALTER BACKUP BEGIN BREAK BULK CHECKPOINT CLOSE COMMIT CONTINUE CREATE DBCC " \
	"DEALLOCATE DECLARE DELETE DENY DROP EXEC EXECUTE FETCH GOTO GRANT IF INSERT KILL " \
	"MERGE OPEN PRINT RAISERROR READTEXT RECONFIGURE RESTORE RETURN REVERT REVOKE " \
	"ROLLBACK SAVE SELECT SET SETUSER SHUTDOWN TRUNCATE UPDATE UPDATETEXT USE WAITFOR " \
	"WHILE WRITETEXT"

/* These start a statement only where the one before has clearly ended. */
#define WEAK_VERBS "ADD DISABLE ENABLE GET MOVE RECEIVE SEND THROW WITH ("

#define GUARD_VERBS "GOTO RAISERROR ROLLBACK SHUTDOWN THROW"

#define ROUTINES "FUNCTION PROC PROCEDURE TRIGGER VIEW"

/* The first words of what else can be created, altered or dropped. */
#define OTHER_OBJECTS \
	"AGGREGATE APPLICATION ASSEMBLY ASYMMETRIC AUTHORIZATION AVAILABILITY CERTIFICATE " \
	"CLUSTERED COLUMN COLUMNSTORE COUNTER CREDENTIAL CRYPTOGRAPHIC DATABASE DEFAULT " \
	"EXTERNAL FULLTEXT INDEX JSON LOGIN MASTER NONCLUSTERED PARTITION PRIMARY RESOURCE " \
	"ROLE RULE SCHEMA SEARCH SECURITY SELECTIVE SENSITIVITY SEQUENCE SERVER SIGNATURE " \
	"SPATIAL STATISTICS SYMMETRIC SYNONYM TABLE TYPE UNIQUE USER VECTOR WORKLOAD"

#define LABEL_WORDS 3

static bool
at_batch_end(const Parser *p)
{
	return current(p)->kind == TOKEN_END || current(p)->kind == TOKEN_GO;
}

/* Those reserved words of T-SQL that would be misread if taken for a name. */
bool
is_reserved(const Token *token)
{
	return token_in(token, VERBS " AS AUTHORIZATION ELSE END FOR FROM ON TO WHERE WITH");
}

static bool
at_boundary(const Parser *p)
{
	if (current(p)->kind == TOKEN_WORD)
		return token_in(current(p), "ELSE END " VERBS);
	return at_batch_end(p) || current(p)->kind == TOKEN_DIRECTIVE ||
		   token_is(current(p), ";");
}

/* THROW is no reserved word, but with an error number after it, it can be no name. */
static bool
at_throw(const Parser *p)
{
	Token after;

	if (!token_is(current(p), "THROW"))
		return false;
	after = peek(p);
	return after.kind == TOKEN_VARIABLE || isdigit((unsigned char) *after.start);
}

bool
at_goto_label(const Parser *p)
{
	return current(p)->kind == TOKEN_WORD && *p->lexer.next == ':' &&
		   p->lexer.next[1] != ':';
}

bool
at_statement_end(const Parser *p)
{
	return at_boundary(p) || at_goto_label(p) ||
		   token_in(current(p), "DISABLE ENABLE GET MOVE RECEIVE SEND THROW");
}

/* A statement that we skip may assign to any variable in it. */
static void
skip_token(Parser *p)
{
	if (current(p)->kind == TOKEN_VARIABLE)
		forget_variable(p, current(p));
	advance(p);
}

/* Passes one token, or all from an opening parenthesis or CASE to its closer. */
static void
skip_unit(Parser *p)
{
	int depth = 0;

	do
	{
		if (at_batch_end(p))
			syntax_error(p, depth > 0 ? "\")\" or END" : "more of the statement");
		if (token_in(current(p), "( CASE"))
			check_depth(p, ++depth);
		else if (depth > 0 && token_in(current(p), ") END"))
			depth--;
		skip_token(p);
	} while (depth > 0);
}

/* Does nothing if there are none. */
void
skip_parentheses(Parser *p)
{
	if (token_is(current(p), "("))
		skip_unit(p);
}

void
skip_expression(Parser *p)
{
	for (;;)
	{
		if (token_in(current(p), "+ - ~"))
			advance(p);
		if (at_boundary(p))
			syntax_error(p, "an expression");
		if (current(p)->kind == TOKEN_VARIABLE)
			advance(p);
		else
			skip_unit(p);
		skip_parentheses(p);
		if (!token_in(current(p), "+ - * / % & | ^ . COLLATE"))
			return;
		advance(p);
	}
}

/*
 * Does a statement that starts with the verb go on with the current word?  The
 * verb changes when the statement has had the part that it was waiting for.
 */
static bool
continues(const Parser *p, Token *verb)
{
	const Token *word = current(p);
	const Token *before = &p->lexer.previous;
	Token		 after;

	if (word->kind != TOKEN_WORD)
		return false;
	if (token_is(verb, "MERGE"))
		return token_in(word, "INSERT UPDATE DELETE SET");
	if ((token_is(verb, "WITH") && token_in(word, "SELECT INSERT UPDATE DELETE MERGE")) ||
		(token_is(verb, "INSERT") && token_in(word, "SELECT EXEC EXECUTE")) ||
		(token_is(verb, "UPDATE") && token_is(word, "SET")))
	{
		*verb = *word;
		return true;
	}
	if ((token_is(word, "SELECT") &&
		 token_in(before, "UNION ALL EXCEPT INTERSECT FOR")) ||
		(token_is(word, "UPDATE") && token_is(before, "FOR")) ||
		(token_is(word, "FETCH") && token_in(before, "ROW ROWS")) ||
		(token_is(word, "INSERT") && token_is(before, "BULK")) ||
		(token_in(word, "GRANT ROLLBACK") && token_is(before, "WITH")))
		return true;
	if (!token_in(verb, "ALTER DROP"))
		return false;

	after = peek(p);
	if (token_is(word, "IF"))
		return token_is(&after, "EXISTS") && !looking_at(p, "IF EXISTS (");
	if (token_in(word, "ALTER DROP"))
		return token_in(&after,
						"( BLOCK COLUMN CONSTRAINT ENCRYPTION FILE FILTER MEMBER PERIOD TARGET") ||
			   (token_is(&after, "EVENT") && token_is(word, "DROP") &&
				!looking_at(p, "DROP EVENT NOTIFICATION") &&
				!looking_at(p, "DROP EVENT SESSION"));
	if (token_is(word, "SET"))
		return token_in(&after, "( NULL DEFAULT");
	return token_in(word, "DELETE UPDATE") && token_is(before, "ON");
}

static void
skip_to_statement_end(Parser *p, Token verb)
{
	while ((!at_boundary(p) && !at_goto_label(p) && !at_throw(p)) || continues(p, &verb))
	{
		if (token_is(&verb, "INSERT") && token_is(current(p), "VALUES"))
			verb = *current(p);
		skip_unit(p);
	}
}

void
skip_rest_of_statement(Parser *p)
{
	skip_to_statement_end(p, (Token){.kind = TOKEN_END});
}

bool
at_verb(const Parser *p)
{
	return token_in(current(p), VERBS " " WEAK_VERBS) ||
		   looking_at(p, "END CONVERSATION");
}

/* Passes a whole statement.  Returns true if it was a routine, and so the rest of the batch. */
static bool
skip_whole(Parser *p)
{
	Token verb = *current(p);

	skip_unit(p);
	if (token_in(&verb, "CREATE ALTER DROP"))
	{
		(void) take(p, "OR ALTER");
		if (!token_in(current(p), OTHER_OBJECTS " " ROUTINES) &&
			!looking_at(p, "EVENT SESSION") && !looking_at(p, "XML INDEX") &&
			!looking_at(p, "SERVICE MASTER KEY"))
			syntax_error(p, "a kind of object, such as QUEUE");
		if (!token_is(&verb, "DROP") && token_in(current(p), ROUTINES))
		{
			for (; !at_batch_end(p); advance(p))
			{
				if (current(p)->kind == TOKEN_DIRECTIVE && p->batch != NULL)
					(void) note_directive(p);
			}
			return true;
		}
	}
	skip_to_statement_end(p, verb);
	return false;
}

void
skip_statement(Parser *p)
{
	(void) skip_whole(p);
}

/* Stops at whatever could be the statement that the condition governs. */
void
skip_condition(Parser *p)
{
	while (!at_statement_end(p))
		skip_unit(p);
}

/* Stops before any string, which might be a password. */
char *
first_words(const Parser *p)
{
	Parser ahead = *p;

	advance(&ahead);
	if (token_is(current(p), "CREATE"))
		(void) take(&ahead, "OR ALTER");
	for (int words = 1; words < LABEL_WORDS; words++)
	{
		if (!at_name(&ahead) && current(&ahead)->kind != TOKEN_VARIABLE)
			break;
		do
			advance(&ahead);
		while (take(&ahead, ".") && at_name(&ahead));
	}
	return text_since(&ahead, current(p)->start);
}

/* Gives up on the statement, all of which has been read. */
void
mark_unsupported(Parser *p, const char *advice)
{
	int last_line = p->lexer.previous.position.line;

	if (last_line > p->statement->position.line)
		advice = psprintf("%s  It ends at line %d.", advice, last_line);
	set_aside(p, STMT_UNSUPPORTED, advice);
}

/* Passes the rest of a statement that has been partly read. */
void
skip_unsupported(Parser *p, const char *advice)
{
	if (p->statement->label == NULL)
		set_label(p);
	skip_rest_of_statement(p);
	mark_unsupported(p, advice);
}

static const char *
advice_for(const Parser *p)
{
	Token second = peek(p);

	if (p->options->convert &&
		token_in(current(p),
				 "SEND RECEIVE WAITFOR MOVE GET END BEGIN EXEC EXECUTE DECLARE SET SELECT INSERT UPDATE DELETE OPEN FETCH CLOSE DEALLOCATE"))
		return "It defines nothing.  Run its batch with CALL broker_run_tsql().";
	if (token_in(current(p), "SEND RECEIVE WAITFOR MOVE GET END BEGIN"))
		return "Port it to broker_send(), broker_receive() and their kin.";
	if (token_in(current(p), "EXEC EXECUTE"))
		return "Only a string that the script spells out can be executed.";
	if (token_in(current(p), GUARD_VERBS))
		return GUARD_NOTE;
	if (token_is(&second, "CERTIFICATE"))
		return "Pass the certificate to broker_create_certificate() as PEM.";
	if (token_in(&second, "USER LOGIN ROLE"))
		return "Use PostgreSQL's roles, with names in lower case.";
	return p->options->convert ?
			   "It is not converted.  Write it in PostgreSQL's SQL, or remove it." :
			   "It is not Service Broker DDL.";
}

static bool
is_system_procedure(const char *name)
{
	return pg_strncasecmp(name, "sp_", 3) == 0 || pg_strncasecmp(name, "xp_", 3) == 0;
}

/* A procedure may be called without EXECUTE. */
static bool
at_bare_call(const Parser *p)
{
	Token next = peek(p);

	return at_name(p) && (token_is(&next, ".") || is_system_procedure(current(p)->start));
}

/* Severity 20 ends the connection, and state 127 ends sqlcmd. */
static ErrorForce
force_of_raiserror(Parser *ahead)
{
	if (!take(ahead, "("))
		return ERROR_GOES_ON;
	skip_expression(ahead);
	if (!take(ahead, ",") || !token_in(current(ahead), "11 12 13 14 15 16 17 18 19"))
		return ERROR_ENDS_SCRIPT;
	advance(ahead);
	return token_is(current(ahead), ",") && !looking_at(ahead, ", 127") ?
			   ERROR_GOES_ON :
			   ERROR_ENDS_SCRIPT;
}

static ErrorForce
force_of(const Parser *p)
{
	Parser		ahead = *p;
	ObjectName *procedure;

	if (take(&ahead, "RAISERROR"))
		return force_of_raiserror(&ahead);
	if (token_is(current(p), "THROW"))
		return ERROR_ENDS_BATCH;
	if (token_is(current(p), "SHUTDOWN"))
		return ERROR_ENDS_SCRIPT;
	if (!take(&ahead, "EXEC") && !take(&ahead, "EXECUTE") && !at_bare_call(p))
		return ERROR_INCIDENTAL;
	if (token_is(current(&ahead), "AS"))
		return ERROR_INCIDENTAL;
	procedure = take_object_name(&ahead);
	return procedure != NULL && is_system_procedure(procedure->name) &&
				   pg_strcasecmp(procedure->name, "sp_executesql") != 0 ?
			   ERROR_INCIDENTAL :
			   ERROR_POSSIBLE;
}

/* Returns false if no statement of T-SQL starts like this. */
bool
take_other_statement(Parser *p)
{
	Token		verb = *current(p);
	const char *advice = advice_for(p);
	Token		second;
	ErrorForce	force;

	if (at_goto_label(p))
	{
		advance(p);
		advance(p);
		ignore_statement(p, "GOTO is not followed.");
		guards_note_label(p, &verb);
		return true;
	}
	if (!at_verb(p) && !at_bare_call(p))
		return false;

	second = peek(p);
	force = force_of(p);
	p->statement->label = first_words(p);
	if (skip_whole(p))
		advice = "Port it to PostgreSQL.  Its body is the rest of its batch.";
	mark_unsupported(p, advice);

	if (token_is(&verb, "GOTO"))
		guard_goto(p, &second);
	else if (token_is(&verb, "ROLLBACK"))
		guard_rollback(p);
	else if (!token_in(&verb, "CREATE ALTER DROP"))
		guard_error(p, force);
	return true;
}
