/*
 * statements.c
 *	  Parses a script: batches, blocks, and the statements around the DDL.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "tsql/parser.h"

static void parse_statement(Parser *p);
static void parse_batch(Parser *p);

bool
at_block_end(const Parser *p)
{
	return current(p)->kind == TOKEN_END || current(p)->kind == TOKEN_GO ||
		   (token_is(current(p), "END") && !looking_at(p, "END CONVERSATION"));
}

static void
parse_statements(Parser *p)
{
	while (!at_block_end(p))
	{
		if (!take(p, ";"))
			parse_statement(p);
	}
}

/* Whether a branch runs, as far as the script alone tells. */
typedef enum Chance
{
	RUNS_NEVER,
	RUNS_MAYBE,
	RUNS_ALWAYS,
} Chance;

static Chance
opposite(Chance chance)
{
	return chance == RUNS_MAYBE ? chance :
		   chance == RUNS_NEVER ? RUNS_ALWAYS :
								  RUNS_NEVER;
}

static Chance
chance_of(const Condition *condition)
{
	if (condition != NULL && condition->kind == COND_NOT)
		return opposite(chance_of(linitial(condition->operands)));
	return condition != NULL && condition->kind == COND_TRUE ? RUNS_ALWAYS : RUNS_MAYBE;
}

/* Returns statements that may or may not run, instead of putting them out. */
static List *
parse_branch(Parser *p, void (*parse)(Parser *), Chance chance)
{
	Parser before = *p;
	List  *statements;

	p->output = NIL;
	p->branch = tsql_keep(p->script, sizeof(Branch));
	*p->branch = (Branch){.first = p->script->statement_count + 1};
	p->unreachable |= chance == RUNS_NEVER;
	parse(p);
	p->unreachable = before.unreachable;
	p->branch->closed = true;
	p->branch = before.branch;
	statements = p->output;
	p->output = before.output;

	if (chance == RUNS_NEVER)
	{
		p->database = before.database;
		p->database_utf8 = before.database_utf8;
		p->database_in_doubt = before.database_in_doubt;
	}
	else if (chance == RUNS_MAYBE && before.database != NULL)
		p->database_in_doubt |=
			before.database_in_doubt || pg_strcasecmp(before.database, p->database) != 0;
	return statements;
}

static void
parse_if(Parser *p)
{
	Statement  *statement = start_statement(p, STMT_IF);
	const char *section = p->database;
	bool		in_doubt = p->database_in_doubt;
	int			guards = guards_seen(p);
	Chance		chance;
	bool		reads;

	/* The condition sets this if it looks into a database by name. */
	statement->database = NULL;
	advance(p);
	p->condition = parse_condition(p);
	set_label(p);
	chance = chance_of(p->condition);
	reads = p->condition != NULL && reads_catalog(p->condition);
	finish_statement(p);
	statement->branches = tsql_keep(p->script, sizeof(Branches));
	statement->branches->body = parse_branch(p, parse_statement, chance);
	while (take(p, ";"))
		;
	if (take(p, "ELSE"))
		statement->branches->otherwise =
			parse_branch(p, parse_statement, opposite(chance));

	/* A guard reaches other databases' statements, but its condition is about its own. */
	if (guards_seen(p) == guards || statement->database != NULL || !reads)
		return;
	if (in_doubt)
		statement->has_condition = false;
	else if (section != NULL && !tsql_is_system_database(section))
		statement->database = section;
}

static void
parse_while(Parser *p)
{
	Statement *loop = start_statement(p, STMT_UNSUPPORTED);
	Statement *outer = p->loop;

	advance(p);
	skip_condition(p);
	set_label(p);
	finish_statement(p);
	p->loop = outer ? outer : loop;
	(void) parse_branch(p, parse_statement, RUNS_MAYBE);
	p->loop = outer;
	p->statement = loop;
	p->condition = NULL;
	MemoryContextSwitchTo(p->scratch);
	mark_unsupported(p, "Loops are not run.");
	finish_statement(p);
}

static void
parse_catch(Parser *p)
{
	expect(p, "END TRY");
	while (take(p, ";"))
		;
	start_statement(p, STMT_IGNORED);
	expect(p, "BEGIN CATCH");
	ignore_statement(p, "An error ends the script and undoes all of it.");
	finish_statement(p);
	(void) parse_branch(p, parse_statements, RUNS_NEVER);
	expect(p, "END CATCH");
}

/* The string is a batch of its own, with its own variables and its own USE. */
static bool
take_dynamic_sql(Parser *p)
{
	Parser	 inner = *p;
	Position position = current(p)->position;
	char	*source = NULL;

	if (!take(&inner, "EXEC") && !take(&inner, "EXECUTE"))
		return false;
	MemoryContextSwitchTo(p->scratch);
	if (take(&inner, "("))
	{
		source = take_value(&inner);
		if (!take(&inner, ")"))
			source = NULL;
	}
	else
	{
		ObjectName *procedure = take_object_name(&inner);

		if (procedure != NULL && pg_strcasecmp(procedure->name, "sp_executesql") == 0 &&
			procedure->database == NULL)
		{
			(void) (take(&inner, "@STMT =") || take(&inner, "@STATEMENT ="));
			source = take_value(&inner);
		}
	}
	p->computed = inner.computed;
	MemoryContextSwitchTo(p->script->context);
	if (source == NULL || !at_statement_end(&inner))
		return false;

	source = tsql_keep_string(p->script, source);
	p->lexer = inner.lexer;
	lexer_start(&inner.lexer, source, &position);
	parse_batch(&inner);
	p->output = inner.output;
	p->computed = inner.computed;
	return true;
}

static void
parse_use(Parser *p)
{
	Token name = *current(p);

	p->database = note_database(p, expect_name(p, "the name of a database"));
	p->database_utf8 = tsql_keep_string(p->script, token_value(&name));
	p->database_in_doubt = false;
	p->statement->subject = SUBJECT_SERVER;
	p->statement->steers = true;
	ignore_statement(p, "The script runs in the current database.");
}

static void
parse_return(Parser *p)
{
	p->statement->kind = STMT_RETURN;
	set_label(p);
	guard_return(p);
	p->returns = true;
	if (!p->unreachable && p->database_at_return == NULL)
		p->database_at_return = p->database;
}

/* Settles which database the statement that has been read is for. */
void
place_statement(Parser *p)
{
	Statement *statement = p->statement;

	if (statement->kind != STMT_APPLY || statement->subject == SUBJECT_SERVER)
		return;

	/* One that names its database has another copy of the name. */
	if (p->database_in_doubt && statement->database == p->database)
	{
		statement->database = NULL;
		mark_unsupported(p, "Its database depends on a USE that may not have run.");
	}
	else if (p->options->convert && statement->subject == SUBJECT_DEFINITION &&
			 statement->database != NULL && tsql_is_system_database(statement->database))
	{
		statement->note =
			psprintf("It is for database \"%s\", and goes into this one.%s%s",
					 statement->database, statement->note ? "  " : "",
					 statement->note ? statement->note : "");
		statement->database = NULL;
	}
}

static void
parse_simple_statement(Parser *p)
{
	start_statement(p, STMT_APPLY);
	if (take_definition(p) || take_permission(p) || take_assignment(p) ||
		take_session_statement(p))
		;
	else if (take(p, "USE"))
		parse_use(p);
	else if (take(p, "RETURN"))
		parse_return(p);
	else if (!take_other_statement(p))
		syntax_error(p, "a statement");

	/* A label for GOTO is the only statement that ends in a colon. */
	if (!at_statement_end(p) && !token_is(&p->lexer.previous, ":"))
		syntax_error(p, "the end of the statement");
	place_statement(p);
	finish_statement(p);
}

bool
take_block_start(Parser *p)
{
	Token next;

	if (!token_is(current(p), "BEGIN"))
		return false;
	next = peek(p);
	return !token_in(&next, "TRAN TRANSACTION DISTRIBUTED DIALOG CONVERSATION") &&
		   take(p, "BEGIN");
}

static void
parse_statement(Parser *p)
{
	check_depth(p, ++p->depth);
	if (current(p)->kind == TOKEN_DIRECTIVE)
	{
		start_statement(p, STMT_IGNORED);
		parse_directive(p);
		finish_statement(p);
	}
	else if (token_is(current(p), "IF"))
		parse_if(p);
	else if (token_is(current(p), "WHILE"))
		parse_while(p);
	else if (take(p, "BEGIN TRY"))
		guards_parse_try(p, parse_statements, parse_catch);
	else if (take_block_start(p))
	{
		parse_statements(p);
		expect(p, "END");
	}
	else if (!take_dynamic_sql(p) && !take_unit(p))
		parse_simple_statement(p);
	p->depth--;
}

static void
parse_batch(Parser *p)
{
	int first = list_length(p->output);

	p->variables = NULL;
	p->returns = false;
	p->database_at_return = NULL;
	guards_begin_batch(p);
	parse_statements(p);
	guards_end_batch(p);
	if (p->database_at_return != NULL)
		p->database_in_doubt |=
			p->database == NULL || pg_strcasecmp(p->database_at_return, p->database) != 0;
	if (current(p)->kind == TOKEN_WORD)
		syntax_error(p, "a statement");
	if (p->returns)
	{
		List *body = list_copy_tail(p->output, first);

		p->output = list_truncate(p->output, first);
		start_statement(p, STMT_BATCH)->branches = tsql_keep(p->script, sizeof(Branches));
		p->statement->branches->body = body;
		p->statement->label = "";
		finish_statement(p);
	}
}

/* How often the batch that ends here is to run */
long
batch_count(const Parser *p)
{
	long count = 1;

	if (current(p)->kind == TOKEN_GO && current(p)->len > 2)
		count = strtol(strpbrk(token_value(current(p)), "0123456789"), NULL, 10);
	if (count == 0)
		syntax_error(p, "a count of 1 or more");
	return count;
}

/*
 * Reads a batch and its GO.  With a count the batch is read that many times,
 * unless there is nothing in it to apply.
 */
static void
parse_batch_and_go(Parser *p)
{
	Lexer start = p->lexer;
	int	  calls = p->script->call_count;

	MemoryContextReset(p->batch_context);
	parse_batch(p);
	for (long count = batch_count(p); count > 1 && p->script->call_count > calls; count--)
	{
		count_computed(p, current(p)->start - start.token.start);
		p->lexer = start;
		parse_batch(p);
	}
	advance(p);
}

/* Makes the script, and switches to its memory context. */
static void
start_parser(Parser *p, List *files, const ScriptOptions *options)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "broker T-SQL script", 0, 8 * 1024,
							  256 * 1024);
	Script *script;

	MemoryContextSwitchTo(context);
	script = palloc(sizeof(Script));
	*script = (Script){.context = context,
					   .packing = packing_create(),
					   .files = files,
					   .databases = name_map_create(),
					   .in_dbo = name_set_create(),
					   .queues = name_set_create(),
					   .guards = guards_create()};
	*p = (Parser){.options = options,
				  .script = script,
				  .database_utf8 = options->current_database,
				  .scratch = AllocSetContextCreate(context, "broker T-SQL statement", 0,
												   8 * 1024, 256 * 1024),
				  .batch_context = AllocSetContextCreate(context, "broker T-SQL batch",
														 ALLOCSET_SMALL_SIZES),
				  .queues = script->queues,
				  .branch = palloc0(sizeof(Branch))};
}

const char *
tsql_file_of(const Script *script, const Statement *statement)
{
	return ((const ScriptFile *) list_nth(script->files, statement->file))->name;
}

/* An error context callback */
void
tsql_show_file(void *name)
{
	if (name != NULL)
		errcontext("T-SQL in %s", (const char *) name);
}

/* Each file starts in the same database. */
static void
parse_file(Parser *p, const ScriptFile *file)
{
	ErrorContextCallback place = {error_context_stack, tsql_show_file,
								  unconstify(char *, file->name)};
	char				*source;

	error_context_stack = &place;
	source = tsql_decode("script", file->data, file->len);
	p->database = NULL;
	p->database_utf8 = p->options->current_database;
	p->database_in_doubt = false;
	lexer_start_script(&p->lexer, source, p->options->variables);
	while (current(p)->kind != TOKEN_END)
		parse_batch_and_go(p);

	/* The guards have the names of options from it. */
	if (file == llast(p->script->files))
		pfree(source);
	error_context_stack = place.previous;
}

/* Parses a list of ScriptFile, and narrows it to one database.  tsql_settle() comes next. */
Script *
tsql_parse(List *files, const ScriptOptions *options)
{
	MemoryContext outer = CurrentMemoryContext;
	Parser		  parser;

	start_parser(&parser, files, options);
	for (; parser.file < list_length(files); parser.file++)
		parse_file(&parser, list_nth(files, parser.file));
	parser.script->statements = parser.output;
	if (!options->convert)
	{
		name_set_free(parser.queues);
		parser.script->queues = NULL;
	}
	tsql_choose_database(parser.script, options->database);
	MemoryContextSwitchTo(outer);
	return parser.script;
}

/* The parameters, in UTF-8, are as for sp_executesql, and may be NULL. */
Script *
tsql_parse_batches(const ScriptFile *file, const char *parameters,
				   const ScriptOptions *options)
{
	MemoryContext outer = CurrentMemoryContext;
	Parser		  parser;
	char		 *source;

	start_parser(&parser, NIL, options);
	if (parameters != NULL)
	{
		lexer_start(&parser.lexer,
					tsql_decode("list of parameters", parameters, strlen(parameters)),
					NULL);
		parser.script->parameters = parse_parameters(&parser);
	}
	source = tsql_decode("script", file->data, file->len);
	lexer_start_script(&parser.lexer, source, options->variables);
	parser.commented = parser.lexer.source;
	parser.script->batches = parse_batches(&parser);
	MemoryContextSwitchTo(outer);
	return parser.script;
}
