/*
 * permissions.c
 *	  Parses GRANT, REVOKE and DENY.
 *
 * A statement is applied whole or not at all, so one permission without an
 * equivalent makes it unsupported.
 */
#include "postgres.h"

#include "tsql/parser.h"

#define RIGHT_SEND (1 << 0)
#define RIGHT_RECEIVE (1 << 1)
#define RIGHT_SELECT (1 << 2)
#define RIGHT_CONNECT (1 << 3)
#define RIGHT_UNNEEDED (1 << 4)
#define RIGHT_OTHER (1 << 5)

typedef enum Securable
{
	ON_DATABASE,
	ON_QUEUE,
	ON_SERVICE,
	ON_ENDPOINT,
	ON_OTHER_DEFINITION,
	ON_SOMETHING_ELSE,
} Securable;

/* The rights that we can follow on each. */
static const int rights_on[] = {
	[ON_DATABASE] = RIGHT_CONNECT,
	[ON_QUEUE] = RIGHT_RECEIVE | RIGHT_SELECT | RIGHT_UNNEEDED,
	[ON_SERVICE] = RIGHT_SEND | RIGHT_UNNEEDED,
	[ON_ENDPOINT] = RIGHT_CONNECT | RIGHT_UNNEEDED,
	[ON_OTHER_DEFINITION] = RIGHT_UNNEEDED,
	[ON_SOMETHING_ELSE] = 0,
};

typedef struct Permission
{
	bool		grant;
	int			rights;
	Securable	securable;
	const char *service;
	char	   *endpoint;
	ObjectName *queue;
	List	   *roles;
	bool		grant_option;
	bool		cascade;
} Permission;

/* Names of permissions are made of reserved words, as in GRANT CREATE QUEUE. */
static int
parse_right(Parser *p)
{
	int right = take(p, "SEND")										? RIGHT_SEND :
				take(p, "RECEIVE")									? RIGHT_RECEIVE :
				take(p, "SELECT")									? RIGHT_SELECT :
				take(p, "CONNECT")									? RIGHT_CONNECT :
				take(p, "REFERENCES") || take(p, "VIEW DEFINITION") ? RIGHT_UNNEEDED :
																	  0;

	while (current(p)->kind == TOKEN_WORD && !token_in(current(p), "ON TO FROM"))
	{
		right = RIGHT_OTHER;
		advance(p);
		skip_parentheses(p);
	}
	if (right == 0)
		syntax_error(p, "a permission");
	if (!looking_at(p, "("))
		return right;
	skip_parentheses(p);
	return RIGHT_OTHER;
}

static Securable
parse_securable(Parser *p, Permission *permission)
{
	Lexer start = p->lexer;

	if (take(p, "SERVICE ::"))
	{
		permission->service = expect_name(p, "the name of a service");
		return ON_SERVICE;
	}
	if (take(p, "ENDPOINT ::"))
	{
		permission->endpoint = expect_name(p, "the name of an endpoint");
		p->statement->subject = SUBJECT_SERVER;
		return ON_ENDPOINT;
	}
	if (take(p, "CONTRACT ::") || take(p, "MESSAGE TYPE ::") || take(p, "ROUTE ::") ||
		take(p, "XML SCHEMA COLLECTION ::") || take(p, "REMOTE SERVICE BINDING ::"))
	{
		(void) expect_object_name(p, "a name");
		return ON_OTHER_DEFINITION;
	}

	(void) take(p, "OBJECT ::");
	if (permission->rights & (RIGHT_RECEIVE | RIGHT_SELECT | RIGHT_UNNEEDED))
		permission->queue = take_object_name(p);
	if (permission->queue != NULL && token_in(current(p), "TO FROM"))
	{
		char *name = flat_name(fold_object_name(p, permission->queue));

		if ((permission->rights & RIGHT_RECEIVE) || name_set_has(p->queues, name))
			return ON_QUEUE;
	}

	p->lexer = start;
	if (permission->rights == RIGHT_SEND)
		syntax_error(p, "SERVICE::");
	while (!at_statement_end(p) && !token_in(current(p), "TO FROM"))
		advance(p);
	return ON_SOMETHING_ELSE;
}

static void
parse_grantees(Parser *p, Permission *permission)
{
	Token as;
	Token option;

	if (permission->grant || !take(p, "FROM"))
		expect(p, "TO");
	do
	{
		Position position = current(p)->position;

		permission->roles =
			lappend(permission->roles,
					role_named(p, expect_name(p, "a user's name"), position));
	} while (take(p, ","));
	set_label(p);

	option = *current(p);
	permission->grant_option = permission->grant && take(p, "WITH GRANT OPTION");
	permission->cascade = !permission->grant && take(p, "CASCADE");
	if (permission->securable == ON_ENDPOINT && permission->grant_option)
		ignore_clause(p, &option, "Only the database's owner grants this right.");
	as = *current(p);
	if (take(p, "AS"))
	{
		(void) expect_name(p, "a user's name");
		ignore_clause(p, &as, "The grantor is the current user.");
	}
}

static void
add_function_call(Parser *p, const Permission *permission, const char *right,
				  const ObjectName *role)
{
	Call *call = add_named_call(p, permission->grant ? "grant" : "revoke", right);

	pass(call, NULL, ARG_TEXT, permission->service);
	pass(call, NULL, ARG_QUEUE, permission->queue);
	pass(call, NULL, ARG_IDENTIFIER, role);
	if (permission->securable == ON_ENDPOINT)
		return;
	if (permission->grant_option)
		pass_bool(call, "with_grant_option", true);
	if (permission->cascade)
		pass_bool(call, "cascade", true);
}

static void
add_command(Parser *p, const Permission *permission, const ObjectName *role)
{
	Call *command = add_call(p, NULL);

	pass(command, NULL, ARG_SQL, permission->grant ? "GRANT" : "REVOKE");
	if (permission->securable == ON_QUEUE)
	{
		pass(command, NULL, ARG_SQL, "SELECT ON");
		pass(command, NULL, ARG_QUEUE, permission->queue);
	}
	else
	{
		pass(command, NULL, ARG_SQL, "CONNECT ON DATABASE");
		pass(command, NULL, ARG_THIS_DATABASE, command);
	}
	pass(command, NULL, ARG_SQL, permission->grant ? "TO" : "FROM");
	pass(command, NULL, ARG_IDENTIFIER, role);
	pass(command, NULL, ARG_SQL, permission->grant_option ? "WITH GRANT OPTION" : NULL);
	pass(command, NULL, ARG_SQL, permission->cascade ? "CASCADE" : NULL);
}

static void
add_calls(Parser *p, const Permission *permission, const ObjectName *role)
{
	if (permission->rights & RIGHT_SEND)
		add_function_call(p, permission, "send", role);
	if (permission->rights & RIGHT_RECEIVE)
		add_function_call(p, permission, "receive", role);
	if (permission->rights & RIGHT_SELECT)
		add_command(p, permission, role);
	if (!(permission->rights & RIGHT_CONNECT))
		return;
	if (permission->securable == ON_ENDPOINT)
		add_function_call(p, permission, "connect", role);
	else if (strcmp(role->name, "guest") != 0)
		add_command(p, permission, role);
	else
		p->statement->note = "There is no guest: a role connects as itself.";
}

/*
 * The right here is the broker's alone.  One on an endpoint for clients or for
 * mirroring must not turn into it, so the statement goes inside an IF.
 */
static void
require_endpoint(Parser *p, char *name)
{
	Statement	 *guarded = tsql_keep(p->script, sizeof(Statement));
	MemoryContext scratch = MemoryContextSwitchTo(p->script->context);

	*guarded = *p->statement;
	tsql_pack(p->script, guarded, p->calls, NULL);
	*p->statement = (Statement){.kind = STMT_IF,
								.file = guarded->file,
								.position = guarded->position,
								.label = guarded->label,
								.note = "The broker has no endpoint of that name.",
								.branches = tsql_keep(p->script, sizeof(Branches))};
	p->statement->branches->body = list_make1(guarded);
	MemoryContextSwitchTo(scratch);
	p->calls = NIL;
	p->condition = endpoint_exists(name);
}

bool
take_permission(Parser *p)
{
	Permission permission = {.grant = token_is(current(p), "GRANT")};
	bool	   deny = token_is(current(p), "DENY");
	ListCell  *cell;

	if (!token_in(current(p), "GRANT REVOKE DENY"))
		return false;
	advance(p);
	if (take(p, "GRANT OPTION FOR"))
		permission.rights = RIGHT_OTHER;
	do
		permission.rights |= parse_right(p);
	while (take(p, ","));
	if (take(p, "ON"))
		permission.securable = parse_securable(p, &permission);

	if (deny)
		skip_unsupported(p, "There is no DENY.  Revoke the right, from PUBLIC too.");
	else if (permission.rights & ~rights_on[permission.securable])
		skip_unsupported(p,
						 "Of the broker's permissions, SEND, RECEIVE, CONNECT and SELECT "
						 "on a queue are translated.");
	else
	{
		parse_grantees(p, &permission);
		foreach(cell, permission.roles)
			add_calls(p, &permission, lfirst(cell));
		if (p->calls == NIL)
			ignore_statement(p, p->statement->note ? p->statement->note :
													 "That right is not needed here.");
		else if (permission.securable == ON_ENDPOINT)
			require_endpoint(p, permission.endpoint);
	}
	return true;
}
