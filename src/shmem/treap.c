/*
 * treap.c
 *	  An ordered set whose nodes are the elements of an array.
 *
 * The server's trees are linked by pointers, which differ from one process to the next.
 * This one is linked by array index, so it can live in shared memory and be moved.  It is
 * a search tree in which each node also outranks its children.  A node's rank is a hash of
 * its index, which keeps the depth logarithmic whatever the order of insertion.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "shmem/treap.h"

#define element(treap, node) ((treap)->elements + (Size) (node) * (treap)->element_size)
#define children(treap, node) \
	(((TreapLinks *) (element(treap, node) + (treap)->links_offset))->child)
#define outranks(a, b) (murmurhash32(a) > murmurhash32(b))

/* The link below a node that leads towards another. */
static inline int32 *
towards(const Treap *treap, int32 from, int32 node)
{
	return &children(treap,
					 from)[treap->compare(element(treap, node), element(treap, from)) > 0];
}

/* The set must have no element that compares equal. */
void
treap_insert(const Treap *treap, int32 node)
{
	int32 *link = treap->root;
	int32 *ends[2] = {&children(treap, node)[0], &children(treap, node)[1]};
	int32  rest;

	while (*link != 0 && outranks(*link, node))
		link = towards(treap, *link, node);
	rest = *link;
	*link = node;

	/* Split what was there between the node's two sides. */
	while (rest != 0)
	{
		int32 *next = towards(treap, rest, node);
		int	   side = next == &children(treap, rest)[0];

		*ends[side] = rest;
		ends[side] = next;
		rest = *next;
	}
	*ends[0] = *ends[1] = 0;
}

void
treap_delete(const Treap *treap, int32 node)
{
	int32 *link = treap->root;
	int32  sides[2] = {children(treap, node)[0], children(treap, node)[1]};

	while (*link != node)
	{
		Assert(*link != 0);
		link = towards(treap, *link, node);
	}

	/* Merge its two sides. */
	while (sides[0] != 0 && sides[1] != 0)
	{
		int side = outranks(sides[1], sides[0]);

		*link = sides[side];
		link = &children(treap, sides[side])[1 - side];
		sides[side] = *link;
	}
	*link = sides[0] != 0 ? sides[0] : sides[1];
}

/* The lowest node that is not below the bound, or 0. */
int32
treap_seek(const Treap *treap, const void *bound)
{
	int32 found = 0;

	for (int32 node = *treap->root; node != 0;)
	{
		int order = treap->compare(element(treap, node), bound);

		if (order == 0)
			return node;
		if (order > 0)
			found = node;
		node = children(treap, node)[order < 0];
	}
	return found;
}
