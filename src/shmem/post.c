/*
 * post.c
 *	  Carries batches to another database's transmitter, and its answers back.
 *
 * Whichever of the two lets go of a letter last frees it.  A letter can be lost
 * like any other batch, and is then sent again.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"

#include "shmem/post.h"
#include "shmem/workers.h"

struct Letter
{
	dsa_pointer self;
	dsa_pointer next;
	LinkKey		key;
	LetterState state;
	Latch	   *sender; /* NULL once it is withdrawn */
	Latch	   *taker;
	dsa_pointer data; /* the batch, and later the answer */
	Size		length;
};

typedef struct Post
{
	LWLock		lock;
	dsa_pointer first; /* the oldest */
} Post;

static Post *post;

static void
initialize(void *address)
{
	area_init_lock(&((Post *) address)->lock);
}

/* The link that points to the letter or, given none, that ends the list. */
static dsa_pointer *
link_to(dsa_pointer letter)
{
	dsa_pointer *link = &post->first;

	while (*link != letter)
		link = &((Letter *) area_address(*link))->next;
	return link;
}

static void
free_if_unused(Letter *letter)
{
	if (letter->sender != NULL || letter->state == LETTER_TAKEN)
		return;
	*link_to(letter->self) = letter->next;
	area_free(letter->data);
	area_free(letter->self);
}

static void
finish(Letter *letter, LetterState state)
{
	letter->state = state;
	if (letter->sender != NULL)
		SetLatch(letter->sender);
}

static void
at_exit(int code, Datum arg)
{
	Letter *next;

	LWLockReleaseAll();
	LWLockAcquire(&post->lock, LW_EXCLUSIVE);
	for (Letter *letter = area_address(post->first); letter != NULL; letter = next)
	{
		next = area_address(letter->next);
		if (letter->sender == MyLatch)
			letter->sender = NULL;
		if (letter->state == LETTER_TAKEN && letter->taker == MyLatch)
			finish(letter, LETTER_LOST);
		free_if_unused(letter);
	}
	LWLockRelease(&post->lock);
}

static void
attach(void)
{
	if (post != NULL)
		return;
	post = area_part(AREA_POST, sizeof(Post), initialize);
	before_shmem_exit(at_exit, 0);
}

/* Returns NULL if shared memory has no room for it. */
Letter *
post_send(const LinkKey *key, const StringInfoData *batch)
{
	SharedDatabase *receiver = registry_database(key->database);
	Letter			model = {.key = *key, .sender = MyLatch, .length = batch->len};
	dsa_pointer		pointer = InvalidDsaPointer;
	Letter		   *letter;

	attach();
	model.data = area_copy(batch->data, batch->len);
	if (DsaPointerIsValid(model.data))
		pointer = area_copy(&model, sizeof(model));
	if (!DsaPointerIsValid(pointer))
	{
		area_free(model.data);
		return NULL;
	}
	letter = area_address(pointer);
	letter->self = pointer;
	LWLockAcquire(&post->lock, LW_EXCLUSIVE);
	*link_to(InvalidDsaPointer) = pointer;
	LWLockRelease(&post->lock);
	workers_visit(receiver);
	return letter;
}

/* Appends the answer, if there is one. */
LetterState
post_collect(Letter *letter, StringInfo answer)
{
	LetterState state;

	LWLockAcquire(&post->lock, LW_SHARED);
	state = letter->state;
	LWLockRelease(&post->lock);
	if (state == LETTER_ANSWERED)
		appendBinaryStringInfo(answer, area_address(letter->data), (int) letter->length);
	return state;
}

void
post_withdraw(Letter *letter)
{
	LWLockAcquire(&post->lock, LW_EXCLUSIVE);
	letter->sender = NULL;
	free_if_unused(letter);
	LWLockRelease(&post->lock);
}

/* The oldest letter for this database, if any.  The batch lasts until it is answered. */
Letter *
post_take(LinkKey *key, const void **batch, Size *length)
{
	Letter *letter;

	attach();
	LWLockAcquire(&post->lock, LW_EXCLUSIVE);
	letter = area_address(post->first);
	while (letter != NULL &&
		   (letter->key.database != MyDatabaseId || letter->state != LETTER_SENT))
		letter = area_address(letter->next);
	if (letter != NULL)
	{
		letter->state = LETTER_TAKEN;
		letter->taker = MyLatch;
		*key = letter->key;
		*batch = area_address(letter->data);
		*length = letter->length;
	}
	LWLockRelease(&post->lock);
	return letter;
}

/* Without an answer, the letter is lost. */
void
post_answer(Letter *letter, const StringInfoData *answer)
{
	dsa_pointer data = answer ? area_copy(answer->data, answer->len) : InvalidDsaPointer;

	LWLockAcquire(&post->lock, LW_EXCLUSIVE);
	area_free(letter->data);
	letter->data = data;
	letter->length = answer ? answer->len : 0;
	finish(letter, DsaPointerIsValid(data) ? LETTER_ANSWERED : LETTER_LOST);
	free_if_unused(letter);
	LWLockRelease(&post->lock);
}
