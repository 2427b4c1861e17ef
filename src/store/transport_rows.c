/*
 * transport_rows.c
 *	  Converts routes, listeners, certificates and bindings to and from their rows.
 *
 * definition_rows.c deals with the first two columns, the id and the name.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "store/definitions.h"
#include "store/ids.h"

static void
decode_certificate(Certificate *certificate, const Row *row)
{
	bytea *fingerprint = DatumGetByteaPP(row->values[7]);

	certificate->pem = row_get_string(row, 2);
	certificate->private_key = row_get_string(row, 3);
	certificate->private_key_file = row_get_string(row, 4);
	certificate->role = row_get_role(row, 5);
	certificate->active = DatumGetBool(row->values[6]);
	memcpy(certificate->fingerprint, VARDATA_ANY(fingerprint),
		   Min(VARSIZE_ANY_EXHDR(fingerprint), FINGERPRINT_BYTES));
	certificate->subject = row_get_string(row, 8);
	certificate->issuer = row_get_string(row, 9);
	certificate->valid_from = DatumGetTimestampTz(row->values[10]);
	certificate->valid_until = DatumGetTimestampTz(row->values[11]);
}

static void
encode_certificate(const Certificate *certificate, Row *row)
{
	row_set_string(row, 2, certificate->pem);
	row_set_string(row, 3, certificate->private_key);
	row_set_string(row, 4, certificate->private_key_file);
	row_set_role(row, 5, certificate->role);
	row_set(row, 6, BoolGetDatum(certificate->active), true);
	row_set(row, 7,
			PointerGetDatum(
				cstring_to_text_with_len((const char *) certificate->fingerprint,
										 FINGERPRINT_BYTES)),
			true);
	row_set_string(row, 8, certificate->subject);
	row_set_string(row, 9, certificate->issuer);
	row_set(row, 10, TimestampTzGetDatum(certificate->valid_from), true);
	row_set(row, 11, TimestampTzGetDatum(certificate->valid_until), true);
}

void
transport_definition_decode(Definition *base, const Row *row)
{
	if (base->kind == KIND_ROUTE)
	{
		Route *route = (Route *) base;

		route->service = row_get_string(row, 2);
		if (!row->nulls[3])
			route->broker = *DatumGetUUIDP(row->values[3]);
		route->expires = row->nulls[4] ? NEVER : DatumGetTimestampTz(row->values[4]);
		route->address = row_get_string(row, 5);
		route->mirror = row_get_string(row, 6);
	}
	else if (base->kind == KIND_LISTENER)
	{
		((Listener *) base)->state = DatumGetChar(row->values[2]);
		((Listener *) base)->forwarding = DatumGetBool(row->values[3]);
	}
	else if (base->kind == KIND_BINDING)
	{
		((Binding *) base)->service = row_get_string(row, 2);
		((Binding *) base)->role = row_get_role(row, 3);
		((Binding *) base)->anonymous = DatumGetBool(row->values[4]);
	}
	else
		decode_certificate((Certificate *) base, row);
}

void
transport_definition_encode(const Definition *base, Row *row)
{
	if (base->kind == KIND_ROUTE)
	{
		const Route *route = (const Route *) base;

		row_set_string(row, 2, route->service);
		row_set(row, 3, UUIDPGetDatum(&route->broker), !uuid_is_nil(&route->broker));
		row_set(row, 4, TimestampTzGetDatum(route->expires), route->expires != NEVER);
		row_set_string(row, 5, route->address);
		row_set_string(row, 6, route->mirror);
	}
	else if (base->kind == KIND_LISTENER)
	{
		row_set(row, 2, CharGetDatum((char) ((const Listener *) base)->state), true);
		row_set(row, 3, BoolGetDatum(((const Listener *) base)->forwarding), true);
	}
	else if (base->kind == KIND_BINDING)
	{
		row_set_string(row, 2, ((const Binding *) base)->service);
		row_set_role(row, 3, ((const Binding *) base)->role);
		row_set(row, 4, BoolGetDatum(((const Binding *) base)->anonymous), true);
	}
	else
		encode_certificate((const Certificate *) base, row);
}
