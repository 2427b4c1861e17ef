/*
 * contracts.c
 *	  Creates and drops contracts.
 */
#include "postgres.h"

#include "base/errors.h"
#include "ddl/ddl.h"

static List *
type_ids(List *names, List **seen)
{
	List	 *ids = NIL;
	ListCell *cell;

	foreach(cell, names)
	{
		const Definition *type = ddl_refer_to(KIND_MESSAGE_TYPE, lfirst(cell));

		if (list_member_int(*seen, type->id))
			ereport(ERROR,
					(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					 errmsg("message type \"%s\" is listed more than once", type->name),
					 errdetail_number(8403),
					 errhint("List a type that both sides send under sent_by_any only.")));
		if (type->id == TYPE_ERROR || type->id == TYPE_END_DIALOG ||
			type->id == TYPE_DIALOG_TIMER)
			ereport(ERROR,
					(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					 errmsg("system message type \"%s\" cannot be listed", type->name),
					 errhint("It can arrive on any dialog without being listed.")));
		*seen = lappend_int(*seen, type->id);
		ids = lappend_int(ids, type->id);
	}
	return ids;
}

void
contract_create(const char *name, List *by_initiator, List *by_target, List *by_any,
				bool if_not_exists)
{
	Contract contract = {.base = {KIND_CONTRACT, 0, pstrdup(name)}};
	List	*seen = NIL;
	List	*both;

	if (!ddl_start_create(KIND_CONTRACT, name, if_not_exists))
		return;
	contract.sent_by_initiator = type_ids(by_initiator, &seen);
	contract.sent_by_target = type_ids(by_target, &seen);
	both = type_ids(by_any, &seen);
	contract.sent_by_initiator = list_concat(contract.sent_by_initiator, both);
	contract.sent_by_target = list_concat(contract.sent_by_target, both);
	if (contract.sent_by_initiator == NIL)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("contract \"%s\" gives the initiator nothing to send", name),
				 errdetail_number(8492),
				 errhint("List a message type under sent_by_initiator or sent_by_any.")));
	definition_save(&contract.base);
}

void
contract_drop(const char *name, bool if_exists)
{
	const Definition *contract = ddl_start_change(KIND_CONTRACT, name, if_exists);
	ListCell		 *cell;

	if (contract == NULL)
		return;
	foreach(cell, definitions_all(KIND_SERVICE))
	{
		if (list_member_int(((Service *) lfirst(cell))->contracts, contract->id))
			ddl_report_in_use(contract, lfirst(cell));
	}
	foreach(cell, definitions_all(KIND_PRIORITY))
	{
		if (((Priority *) lfirst(cell))->contract == contract->id)
			ddl_report_in_use(contract, lfirst(cell));
	}
	dialogs_fail(0, contract->id, false, -8487,
				 psprintf("The contract \"%s\" has been dropped.", name));
	definition_delete(contract);
}
