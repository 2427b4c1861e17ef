/*
 * conditions.c
 *	  Parses the condition of an IF.
 *
 * The functions here return NULL on meeting what they do not understand, which
 * matters only if the IF has something to apply.
 */
#include "postgres.h"

#include "tsql/parser.h"

#define DIGITS "0 1 2 3 4 5 6 7 8 9"

static Condition *take_disjunction(Parser *p, int depth);

Condition *
make_condition(ConditionKind kind, List *operands)
{
	Condition *condition = palloc(sizeof(Condition));
	ListCell  *cell;

	*condition = (Condition){.kind = kind, .operands = operands};
	foreach(cell, operands)
		condition->nullable |= ((Condition *) lfirst(cell))->nullable;
	return condition;
}

/* What is not understood stays so. */
Condition *
negation_of(Condition *condition)
{
	return condition ? make_condition(COND_NOT, list_make1(condition)) : NULL;
}

bool
reads_catalog(const Condition *condition)
{
	ListCell *cell;

	foreach(cell, condition->operands)
	{
		if (reads_catalog(lfirst(cell)))
			return true;
	}
	return condition->kind == COND_FOUND || condition->kind == COND_HAS_ROW;
}

static char *
without_padding(const char *value)
{
	size_t len = strlen(value);

	while (len > 0 && value[len - 1] == ' ')
		len--;
	return pnstrdup(value, len);
}

/*
 * As in IF '$(Stage)' = 'test'.  The usual collations ignore letter case and trailing blanks.
 * Generated scripts compare with LIKE, which without a wildcard is the same.
 */
static Condition *
take_comparison(Parser *p, const char *left)
{
	Condition  *truth = make_condition(COND_TRUE, NIL);
	Position	position = current(p)->position;
	bool		like = looking_at(p, "LIKE") || looking_at(p, "NOT LIKE");
	bool		equal = take(p, "=") || take(p, "LIKE");
	const char *right = equal || take(p, "<>") || take(p, "!=") || take(p, "NOT LIKE") ?
							take_value(p) :
							NULL;

	if (right == NULL || (like && strpbrk(right, "%_[") != NULL))
		return NULL;
	tsql_check_filled(left, (int) strlen(left), position);
	tsql_check_filled(right, (int) strlen(right), position);
	return (pg_strcasecmp(without_padding(left), like ? right : without_padding(right)) ==
			0) == equal ?
			   truth :
			   negation_of(truth);
}

/* As in IF $(Reset) = 1, or the IF 1 = 0 that puts a block out of use. */
static Condition *
take_digit_comparison(Parser *p)
{
	Condition *truth = make_condition(COND_TRUE, NIL);
	char	   left = *current(p)->start;
	bool	   equal;

	advance(p);
	equal = take(p, "=");
	if ((!equal && !take(p, "<>") && !take(p, "!=")) || !token_in(current(p), DIGITS))
		return NULL;
	advance(p);
	return (left == *p->lexer.previous.start) == equal ? truth : negation_of(truth);
}

static Condition *
take_factor(Parser *p, int depth)
{
	Condition  *inner;
	const char *value;

	check_depth(p, depth);
	if (take(p, "NOT"))
	{
		inner = take_factor(p, depth + 1);
		return inner && !inner->nullable ? negation_of(inner) : NULL;
	}
	if (!looking_at(p, "( SELECT") && take(p, "("))
	{
		inner = take_disjunction(p, depth + 1);
		return take(p, ")") ? inner : NULL;
	}
	if (token_in(current(p), DIGITS))
		return take_digit_comparison(p);
	value = take_value(p);
	return value ? take_comparison(p, value) : take_existence_test(p);
}

static Condition *
take_series(Parser *p, int depth, ConditionKind kind)
{
	List *operands = NIL;

	do
	{
		Condition *operand =
			kind == COND_OR ? take_series(p, depth, COND_AND) : take_factor(p, depth);

		if (operand == NULL)
			return NULL;
		operands = lappend(operands, operand);
	} while (take(p, kind == COND_OR ? "OR" : "AND"));
	return list_length(operands) == 1 ? linitial(operands) :
										make_condition(kind, operands);
}

static Condition *
take_disjunction(Parser *p, int depth)
{
	return take_series(p, depth, COND_OR);
}

/* Reads the whole condition, understood or not. */
Condition *
parse_condition(Parser *p)
{
	Lexer	   start = p->lexer;
	Condition *condition;

	if (at_statement_end(p))
		syntax_error(p, "a condition");
	condition = take_disjunction(p, 1);
	if (condition != NULL && at_statement_end(p))
		return condition;

	p->lexer = start;
	skip_condition(p);
	return NULL;
}
