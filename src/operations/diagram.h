/*
 * diagram.h
 *	  A picture of the database's services, as text for a drawing program.
 */
#ifndef BROKER_DIAGRAM_H
#define BROKER_DIAGRAM_H

#include "operations/health.h"

typedef enum Shape
{
	SHAPE_SERVICE,
	SHAPE_QUEUE,
	SHAPE_CONTRACT,
	SHAPE_ROUTE,
	SHAPE_TOPIC,
	SHAPE_SCHEDULE,
	SHAPE_ELSEWHERE, /* a service that is not in the picture */
	SHAPE_NOTE,
	SHAPE_COUNT
} Shape;

/* Labels are lists of lines, which may hold any text. */
typedef struct Box
{
	int		 number;
	Shape	 shape;
	List	*label;
	Severity fault; /* SEVERITY_INFO for none */
} Box;

typedef struct Arrow
{
	const Box *from;
	const Box *to;
	List	  *label;
	bool	   is_traffic; /* it shows dialogs, not a definition */
	bool	   is_held;
} Arrow;

typedef struct Diagram
{
	List *boxes;
	List *arrows;
} Diagram;

/* diagram.c */
extern void diagram_build(Diagram *diagram, Health *health);

/* diagram_text.c */
extern char *diagram_as_mermaid(const Diagram *diagram);
extern char *diagram_as_dot(const Diagram *diagram);

#endif
