/*
 * scan.h
 *	  Reads rows of the private tables through an index.
 */
#ifndef BROKER_SCAN_H
#define BROKER_SCAN_H

#include "access/genam.h"

#include "store/row.h"

#define MAX_SCAN_KEYS 5

typedef struct RowScan
{
	Relation	  heap;
	Relation	  index;
	Snapshot	  snapshot;
	bool		  owns_snapshot;
	IndexScanDesc desc;
	bool		  restart;
	int			  nkeys;
	ScanKeyData	  keys[MAX_SCAN_KEYS];
	Buffer		  buffer; /* pinned while it holds the current tuple */
	HeapTupleData tuple;  /* current */
	Row			  row;	  /* current, pointing into the buffer */
} RowScan;

extern void scan_begin(RowScan *scan, IndexId index, Snapshot snapshot);
extern int	scan_key(RowScan *scan, int column, StrategyNumber strategy, Datum value);
extern void scan_equal(RowScan *scan, Datum value);
extern void scan_change_key(RowScan *scan, int key, Datum value);
extern ItemPointer scan_next_entry(RowScan *scan, ScanDirection direction);
extern void		   scan_pin(RowScan *scan, ItemPointer tid);
extern bool		   scan_next(RowScan *scan, ScanDirection direction);
extern void		   scan_end(RowScan *scan);

extern HeapTuple scan_copy(RowScan *scan, Row *row);
extern HeapTuple scan_remembered(TableId table, ItemPointer tid, Row *row);
extern bool		 scan_finds(IndexId index, Datum first_key);
extern void		 scan_delete_all(TableId table, IndexId index, Datum first_key);

#endif
