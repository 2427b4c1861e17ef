/*
 * predicates.c
 *	  Parses the conditions of the syntax tree.
 *
 * A parenthesis may hold a condition or an expression, so one descent reads both,
 * and the places that need a condition check what they got.
 */
#include "postgres.h"

#include "tsql/grammar.h"

static void
parse_comparison(Parser *p, Term *term)
{
	term->text = take(p, "! <") ? ">=" : take(p, "! >") ? "<=" : NULL;
	if (term->text == NULL)
	{
		term->text = take(p, "< >") || take(p, "!=") || take(p, "! =") ? "<>" :
					 take(p, "> =")									   ? ">=" :
					 take(p, "< =")									   ? "<=" :
																		 NULL;
	}
	if (term->text == NULL)
	{
		term->text = token_value(current(p));
		advance(p);
	}
	term->flag = take(p, "ALL (");
	if (term->flag || take(p, "ANY (") || take(p, "SOME ("))
	{
		term->query = parse_query(p);
		expect(p, ")");
	}
	else
		term->operands = lappend(term->operands, parse_value(p));
}

static Term *
parse_test(Parser *p)
{
	Term *term = make_term(p, TERM_COMPARISON);
	Term *left = parse_value(p);

	term->operands = list_make1(left);
	if (token_in(current(p), "= <> != < > <= >= !"))
	{
		parse_comparison(p, term);
		return term;
	}
	if (take(p, "IS"))
	{
		term->kind = TERM_IS_NULL;
		term->flag = take(p, "NOT");
		if (take(p, "DISTINCT FROM"))
			return combine(TERM_COMPARISON,
						   term->flag ? "IS NOT DISTINCT FROM" : "IS DISTINCT FROM", left,
						   parse_value(p));
		expect(p, "NULL");
		return term;
	}
	term->flag = (looking_at(p, "NOT IN") || looking_at(p, "NOT LIKE") ||
				  looking_at(p, "NOT BETWEEN")) &&
				 take(p, "NOT");
	if (take(p, "IN"))
	{
		term->kind = TERM_IN;
		expect(p, "(");
		if (looking_at(p, "SELECT"))
			term->query = parse_query(p);
		else
			term->operands = list_concat(term->operands, parse_values(p));
		expect(p, ")");
	}
	else if (take(p, "BETWEEN"))
	{
		term->kind = TERM_BETWEEN;
		term->operands = lappend(term->operands, parse_value(p));
		expect(p, "AND");
		term->operands = lappend(term->operands, parse_value(p));
	}
	else if (take(p, "LIKE"))
	{
		term->kind = TERM_LIKE;
		term->operands = lappend(term->operands, parse_value(p));
		if (take(p, "ESCAPE"))
			term->operands = lappend(term->operands, parse_value(p));
	}
	else
	{
		list_free(term->operands);
		pfree(term);
		return left;
	}
	return term;
}

static Term *
parse_negation(Parser *p)
{
	Term *term;

	if (!looking_at(p, "NOT"))
		return parse_test(p);
	term = make_term(p, TERM_NOT);
	advance(p);
	check_depth(p, ++p->depth);
	term->operands = list_make1(parse_negation(p));
	p->depth--;
	return term;
}

static Term *
parse_series(Parser *p, TermKind kind)
{
	const char *word = kind == TERM_OR ? "OR" : "AND";
	Term	   *first = kind == TERM_OR ? parse_series(p, TERM_AND) : parse_negation(p);
	Term	   *term;

	if (!looking_at(p, word))
		return first;
	term = make(Term);
	*term = (Term){kind, first->position, .operands = list_make1(first)};
	while (take(p, word))
		term->operands =
			lappend(term->operands,
					kind == TERM_OR ? parse_series(p, TERM_AND) : parse_negation(p));
	return term;
}

Term *
parse_disjunction(Parser *p)
{
	return parse_series(p, TERM_OR);
}

/* A few functions, such as UPDATE() and CONTAINS(), are conditions. */
Term *
parse_predicate(Parser *p)
{
	Term *term = parse_disjunction(p);
	Term *inner = term;

	while (inner->kind == TERM_PARENTHESES)
		inner = inner->subject;
	if (inner->kind < TERM_MANUAL && inner->kind != TERM_CALL)
		syntax_error(p, "a comparison");
	return term;
}
