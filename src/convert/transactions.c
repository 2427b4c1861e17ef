/*
 * transactions.c
 *	  Writes the statements that begin and end transactions.
 *
 * The session counts T-SQL's transactions, and its functions say when the real
 * one is to end; see runtime/session.c.  So a routine keeps its arguments, and
 * also runs inside a transaction of its caller's.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "convert/write.h"

bool
rolls_back_to(List *steps, const char *savepoint)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, steps)
	{
		const Step *step = lfirst(cell);

		if (step->kind == STEP_ROLLBACK ?
				step->name != NULL && strcmp(step->name, savepoint) == 0 :
				rolls_back_to(step->body, savepoint) ||
					rolls_back_to(step->otherwise, savepoint))
			return true;
	}
	return false;
}

/* Outside a transaction, T-SQL commits each statement. */
void
write_autocommit(Writer *w)
{
	if (w->open == 0 && !w->in_trigger && !w->is_plain && !w->guarded)
		emit(w, "IF broker.autocommit() THEN COMMIT; END IF;");
}

/*
 * Makes the write that comes next fail in a doomed transaction.  Only a CATCH can leave
 * one behind, so a check holds until the next CATCH or call.  PL/pgSQL evaluates the
 * condition without starting a query, which it would do for a bare PERFORM.
 */
void
write_doom_check(Writer *w)
{
	if (w->writable || w->is_plain)
		return;
	emit(w, "IF broker.xact_state() = -1 THEN PERFORM broker.check_write(); END IF;");
	w->writable = w->r.fallible = true;
}

/* PostgreSQL takes the level only as a transaction starts. */
static void
write_begin(Writer *w, const Step *step)
{
	if (w->next != NULL && w->next->kind == STEP_ISOLATION)
		w->isolation = w->next->name;
	if (step->name != NULL)
		w->transaction_names = add_text(w->transaction_names, step->name);
	if (w->isolation != NULL && w->open == 0 && !w->in_trigger)
	{
		emit_open(w, "IF broker.autocommit() THEN");
		emit(w, "COMMIT;");
		emit(w, "SET TRANSACTION ISOLATION LEVEL %s;", w->isolation);
		emit_close(w, "END IF;");
		remark(&w->r,
			   "At its isolation level a conflict raises error 1205, where SQL Server might wait.  A caller that has a transaction must have set that level.");
	}
	emit(w, "PERFORM broker.begin_tran(%s);",
		 w->isolation ? literal_sql(w->isolation) : "");
	w->open++;
}

/*
 * COMMIT and ROLLBACK cannot stand under a guard, so this writes a test that sends
 * their error to the CATCH block.
 */
static void
write_check(Writer *w, const Step *step, const char *test, int number,
			const char *message)
{
	if (w->catcher == NULL || w->catcher->is_exit)
		return;
	emit_open(w, "IF %s THEN", test);
	write_failure(w, step, psprintf("%d, '%s', 16, 1", number, message), false);
	emit_close(w, "END IF;");
}

static void
write_rollback_to_savepoint(Writer *w)
{
	if (!w->savepoint.undone && !w->savepoint.at_start)
		manual(&w->r,
			   "This rollback to a savepoint is not converted.  Put what it undoes in a block with an EXCEPTION clause.");
	else if (!w->savepoint.undone)
		remark(&w->r,
			   "Its rollback to a savepoint raises an error if the caller has a transaction open.");
	emit(w, "IF broker.rollback_to_save(_saved_at_start) THEN %s; END IF;",
		 w->in_trigger ? "PERFORM broker.rollback_tran()" : "ROLLBACK");
}

static void
write_rollback(Writer *w, const Step *step)
{
	const char *cause = w->r.handling ? w->r.handling : "";
	bool		named = false;
	ListCell   *cell;

	if (step->name != NULL && w->savepoint.name != NULL &&
		strcmp(step->name, w->savepoint.name) == 0)
	{
		write_rollback_to_savepoint(w);
		return;
	}
	foreach(cell, w->transaction_names)
		named |= step->name != NULL && strcmp(lfirst(cell), step->name) == 0;
	if (step->name != NULL && !named)
		manual(&w->r,
			   "This name is neither that of a transaction of this routine nor that of its last savepoint.");
	if (w->open == 0 && !w->in_trigger)
		write_check(w, step, "broker.trancount() = 0", 3903,
					"there is no transaction to roll back");
	w->open = 0;
	w->writable = true;

	/*
	 * A trigger can roll back only by failing.  If it raises an error next, that
	 * error is left to do it, since it gives the reason.
	 */
	if (!w->in_trigger)
		emit(w, "IF broker.rollback_tran(%s) THEN ROLLBACK; END IF;", cause);
	else if (w->catcher != NULL || w->next == NULL ||
			 (w->next->kind != STEP_THROW &&
			  (w->next->kind != STEP_RAISERROR ||
			   ((Term *) lsecond(w->next->list))->kind != TERM_NUMBER ||
			   strtol(((Term *) lsecond(w->next->list))->text, NULL, 10) <= 10)))
		emit(w, "PERFORM broker.rollback_tran(%s);", cause);
}

void
write_transaction_step(Writer *w, const Step *step)
{
	switch (step->kind)
	{
		case STEP_OPTION:
			w->xact_abort = step->flag;
			w->sets_xact_abort = true;

			/* The setting of a batch also holds for the batches after it. */
			if (w->routine->kind == STEP_BLOCK && !w->is_plain)
				emit(w, "PERFORM broker.pass_xact_abort(%s);",
					 step->flag ? "true" : "false");
			break;
		case STEP_ISOLATION:
			if (step->name != NULL && step->name != w->isolation &&
				(w->open > 0 || w->in_trigger || !(w->routine->uses & DOES_BEGIN)))
				manual(&w->r,
					   "This isolation level is converted only for a transaction that begins next to it.  Set it in the caller.");
			w->isolation = step->name;
			break;
		case STEP_BEGIN:
			write_begin(w, step);
			break;
		case STEP_COMMIT:
			if (w->open == 0 && !w->in_trigger)
				write_check(w, step, "broker.trancount() = 0", 3902,
							"there is no transaction to commit");
			if (!w->writable && !w->in_trigger)
				write_check(w, step, "broker.xact_state() = -1", 3930,
							"cannot commit a transaction that an error has doomed");
			emit(w, w->in_trigger ? "PERFORM broker.commit_tran();" :
									"IF broker.commit_tran() THEN COMMIT; END IF;");
			w->open = Max(w->open - 1, 0);
			break;
		case STEP_SAVE:
			emit(w, "%s := broker.save_tran();",
				 own_variable(&w->r, "_saved_at_start", "boolean"));
			w->savepoint = (Savepoint){step->name, w->just_begun && w->open == 1, true};
			break;
		default:
			write_rollback(w, step);
	}
}
