/*
 * shim.c
 *	  The part of the server that a fuzz target needs.
 *
 * Each palloc is a malloc of its own, so that the sanitizer knows its bounds.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "lib/ilist.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/pg_list.h"
#include "utils/memutils.h"

#include "shim.h"

typedef struct Chunk
{
	dlist_node node;
	size_t	   size;
	size_t	   padding;
} Chunk;

typedef struct Report
{
	int	 level;
	bool has_code;
	bool has_hint;
} Report;

extern int LLVMFuzzerTestOneInput(const uint8 *data, size_t len);

MemoryContext		  CurrentMemoryContext;
volatile sig_atomic_t InterruptPending;
sigjmp_buf			 *PG_exception_stack;
ErrorContextCallback *error_context_stack;

static dlist_head chunks = DLIST_STATIC_INIT(chunks);
static Report	  report;
static sigjmp_buf on_error;
static size_t	  allocated;

static void
crash(const char *reason)
{
	fprintf(stderr, "%s\n", reason);
	abort();
}

void
fuzz_check_text(const char *text)
{
	int len = (int) strlen(text);

	if (pg_encoding_verifymbstr(PG_UTF8, text, len) != len)
		crash("text is not valid UTF-8");
}

size_t
fuzz_allocated(void)
{
	return allocated;
}

void *
palloc(Size size)
{
	Chunk *chunk = AllocSizeIsValid(size) ? malloc(sizeof(Chunk) + size) : NULL;

	if (chunk == NULL)
		crash("invalid memory alloc request size");
	chunk->size = size;
	allocated += size;
	dlist_push_head(&chunks, &chunk->node);
	return chunk + 1;
}

void
pfree(void *pointer)
{
	Chunk *chunk = (Chunk *) pointer - 1;

	dlist_delete(&chunk->node);
	free(chunk);
}

void *
palloc0(Size size)
{
	return memset(palloc(size), 0, size);
}

void *
repalloc(void *pointer, Size size)
{
	void *copy = memcpy(palloc(size), pointer, Min(size, ((Chunk *) pointer - 1)->size));

	pfree(pointer);
	return copy;
}

void *
MemoryContextAllocZero(MemoryContext context, Size size)
{
	return palloc0(size);
}

void *
MemoryContextAllocExtended(MemoryContext context, Size size, int flags)
{
	return palloc0(size);
}

char *
pnstrdup(const char *string, Size len)
{
	len = strnlen(string, len);
	return memcpy(palloc0(len + 1), string, len);
}

char *
pstrdup(const char *string)
{
	return pnstrdup(string, strlen(string));
}

List *
lappend(List *list, void *datum)
{
	if (list == NIL)
	{
		list = palloc(sizeof(List));
		*list = (List){T_List, 0, 1, palloc(sizeof(ListCell))};
	}
	if (list->length == list->max_length)
	{
		list->max_length *= 2;
		list->elements = repalloc(list->elements, list->max_length * sizeof(ListCell));
	}
	list->elements[list->length++].ptr_value = datum;
	return list;
}

List *
list_make1_impl(NodeTag tag, ListCell first)
{
	return lappend(NIL, first.ptr_value);
}

List *
list_make2_impl(NodeTag tag, ListCell first, ListCell second)
{
	return lappend(list_make1_impl(tag, first), second.ptr_value);
}

static List *
append_from(List *list, const List *other, int first)
{
	for (int i = first; i < list_length(other); i++)
		list = lappend(list, list_nth(other, i));
	return list;
}

List *
list_concat(List *list, const List *other)
{
	return append_from(list, other, 0);
}

List *
list_copy_tail(const List *list, int skip)
{
	return append_from(NIL, list, skip);
}

void
list_free(List *list)
{
	if (list == NIL)
		return;
	pfree(list->elements);
	pfree(list);
}

List *
list_truncate(List *list, int length)
{
	if (length <= 0 || list == NIL)
		return NIL;
	list->length = Min(list->length, length);
	return list;
}

List *
list_delete_last(List *list)
{
	return list_truncate(list, list_length(list) - 1);
}

bool
errstart(int level, const char *domain)
{
	report = (Report){level};
	return true;
}

bool
errstart_cold(int level, const char *domain)
{
	return errstart(level, domain);
}

int
errcode(int code)
{
	report.has_code = true;
	return 0;
}

/* Each formats its text, so that the sanitizer sees the arguments read. */
#define MESSAGE_FUNCTION(name, is_hint) \
	int name(const char *format, ...) \
	{ \
		va_list arguments; \
		char   *text; \
		va_start(arguments, format); \
		if (vasprintf(&text, format, arguments) < 0) \
			crash("could not format a message"); \
		va_end(arguments); \
		fuzz_check_text(text); \
		free(text); \
		report.has_hint |= (is_hint); \
		return 0; \
	} \
	extern int no_such_variable

MESSAGE_FUNCTION(errmsg, false);
MESSAGE_FUNCTION(errmsg_internal, false);
MESSAGE_FUNCTION(errdetail, false);
MESSAGE_FUNCTION(errdetail_internal, false);
MESSAGE_FUNCTION(errcontext_msg, false);
MESSAGE_FUNCTION(errhint, true);

int
set_errcontext_domain(const char *domain)
{
	return 0;
}

void
errfinish(const char *file, int line, const char *function)
{
	if (report.level < ERROR)
		return;
	if (!report.has_code || !report.has_hint)
		crash(psprintf("error without a SQLSTATE or a hint at %s:%d", file, line));
	siglongjmp(on_error, 1);
}

void
pg_re_throw(void)
{
	siglongjmp(on_error, 1);
}

void
check_stack_depth(void)
{
}

void
ProcessInterrupts(void)
{
}

int
GetDatabaseEncoding(void)
{
	return PG_UTF8;
}

Oid
FindDefaultConversionProc(int32 from, int32 to)
{
	return InvalidOid;
}

int
pg_do_encoding_conversion_buf(Oid proc, int from, int to, unsigned char *source, int len,
							  unsigned char *destination, int size, bool no_error)
{
	crash("there is nothing to convert in a UTF8 database");
	return 0;
}

int
LLVMFuzzerTestOneInput(const uint8 *data, size_t len)
{
	allocated = 0;
	error_context_stack = NULL;
	if (sigsetjmp(on_error, 0) == 0)
		fuzz_one((const char *) data, len);
	while (!dlist_is_empty(&chunks))
		pfree(dlist_head_element(Chunk, node, &chunks) + 1);
	return 0;
}
