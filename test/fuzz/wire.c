/*
 * wire.c
 *	  Fuzzes the readers of the wire format.
 *
 * Sources: transport/wire.c
 *
 * Whatever is read must be written again as the same bytes.
 */
#include "postgres.h"

#include "shim.h"
#include "transport/wire.h"

static void
require_same(const StringInfoData *written, Bytes input)
{
	if (written->len != input.length ||
		memcmp(written->data, input.data, input.length) != 0)
		abort();
}

static void
check_payload(Bytes payload, uint32 count)
{
	WireMessage	  *messages = wire_read_messages(payload, count);
	const char	  *text;
	int32		   code;
	StringInfoData written;

	initStringInfo(&written);
	for (uint32 i = 0; messages != NULL && i < count; i++)
	{
		fuzz_check_text(messages[i].type);
		wire_put_message(&written, &messages[i],
						 i > 0 && messages[i].type == messages[i - 1].type);
	}
	if (messages != NULL)
		require_same(&written, payload);
	if (wire_read_farewell(payload, &code, &text))
	{
		fuzz_check_text(text);
		resetStringInfo(&written);
		wire_put_farewell(&written, code, text);
		require_same(&written, payload);
	}
}

static void
check_frames(Bytes input)
{
	int			   count;
	Frame		  *frames = wire_read_frames(input, &count);
	StringInfoData written;

	wire_begin(&written);
	for (int i = 0; frames != NULL && i < count; i++)
	{
		StringInfoData header;

		fuzz_check_text(frames[i].to_service);
		fuzz_check_text(frames[i].from_service);
		fuzz_check_text(frames[i].contract);
		check_payload(frames[i].payload, frames[i].count);
		initStringInfo(&header);
		wire_put_header(&header, &frames[i]);
		wire_put_frame(&written, frames[i].hops, bytes_of(&header), frames[i].payload);
	}
	if (frames != NULL)
		require_same(&written, input);
}

static void
check_answers(Bytes input, int count)
{
	Answer		  *answers = wire_read_answers(input, count);
	StringInfoData written;

	wire_begin(&written);
	for (int i = 0; answers != NULL && i < count; i++)
	{
		fuzz_check_text(answers[i].text);
		wire_put_answer(&written, &answers[i]);
	}
	if (answers != NULL)
		require_same(&written, input);
}

void
fuzz_one(const char *data, size_t len)
{
	Bytes		   input = {(const uint8 *) data, len};
	StringInfoData written;
	Envelope	   envelope;

	check_frames(input);
	for (int count = 1; count <= 3; count++)
	{
		check_answers(input, count);
		check_payload(input, count);
	}
	if (wire_read_envelope(input, &envelope))
	{
		initStringInfo(&written);
		wire_put_envelope(&written, &envelope);
		require_same(&written, input);
	}
}
