/*
 * table_statistics.h
 *	  Reports tables' statistics from inside a procedure that commits.
 */
#ifndef BROKER_TABLE_STATISTICS_H
#define BROKER_TABLE_STATISTICS_H

extern void table_statistics_init(void);
extern void table_statistics_wanted(void);

#endif
