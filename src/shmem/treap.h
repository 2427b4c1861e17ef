/*
 * treap.h
 *	  An ordered set whose nodes are the elements of an array.
 */
#ifndef BROKER_TREAP_H
#define BROKER_TREAP_H

/* Element 0 is never used, so that 0 can mean none. */
typedef struct TreapLinks
{
	int32 child[2];
} TreapLinks;

/* A process's view of one set. */
typedef struct Treap
{
	int32 *root;
	char  *elements;
	Size   element_size;
	Size   links_offset; /* of the set's TreapLinks in each element */
	int (*compare)(const void *a, const void *b);
} Treap;

extern void	 treap_insert(const Treap *treap, int32 node);
extern void	 treap_delete(const Treap *treap, int32 node);
extern int32 treap_seek(const Treap *treap, const void *bound);

#endif
