/*
 * diagram.c
 *	  Chooses the boxes and arrows of the picture.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/hsearch.h"

#include "activation/activation.h"
#include "operations/diagram.h"

typedef struct BoxKey
{
	Shape		shape;
	const char *name;
} BoxKey;

typedef struct BoxEntry
{
	BoxKey key;
	Box	   box;
} BoxEntry;

typedef struct Drawing
{
	Diagram *diagram;
	HTAB	*boxes;
} Drawing;

static uint32
hash_key(const void *key, Size size)
{
	const BoxKey *box = key;

	return hash_bytes((const unsigned char *) box->name, (int) strlen(box->name)) +
		   box->shape;
}

static int
compare_keys(const void *a, const void *b, Size size)
{
	const BoxKey *first = a;
	const BoxKey *second = b;

	return first->shape != second->shape || strcmp(first->name, second->name) != 0;
}

static Box *
find_box(const Drawing *drawing, Shape shape, const char *name)
{
	BoxEntry *entry =
		hash_search(drawing->boxes, &(BoxKey){shape, name}, HASH_FIND, NULL);

	return entry ? &entry->box : NULL;
}

static void
add_line(List **label, const char *line)
{
	*label = lappend(*label, unconstify(char *, line));
}

/* The box of that shape and name, which is added if there is none. */
static Box *
box_for(Drawing *drawing, Shape shape, const char *name)
{
	Diagram	 *diagram = drawing->diagram;
	bool	  found;
	BoxEntry *entry =
		hash_search(drawing->boxes, &(BoxKey){shape, name}, HASH_ENTER, &found);

	if (!found)
	{
		entry->box = (Box){list_length(diagram->boxes) + 1, shape, NIL, SEVERITY_INFO};
		add_line(&entry->box.label, name);
		diagram->boxes = lappend(diagram->boxes, &entry->box);
	}
	return &entry->box;
}

static Arrow *
add_arrow(Drawing *drawing, const Box *from, const Box *to)
{
	Arrow *arrow = palloc(sizeof(Arrow));

	*arrow = (Arrow){from, to};
	drawing->diagram->arrows = lappend(drawing->diagram->arrows, arrow);
	return arrow;
}

static void
draw_queue(Drawing *drawing, const QueueCensus *counts)
{
	const Queue *queue = counts->queue;
	Box			*box = box_for(drawing, SHAPE_QUEUE, queue_label(queue));

	add_line(&box->label, psprintf("%lld waiting", (long long) counts->ready));
	if (queue->paused)
		add_line(&box->label, "paused");
	if (counts->leased > 0)
		add_line(&box->label, psprintf("%lld leased", (long long) counts->leased));
	if (counts->delayed > 0)
		add_line(&box->label, psprintf("%lld delayed", (long long) counts->delayed));
	if (counts->parked > 0)
		add_line(&box->label, psprintf("%lld dead letter%s", COUNTED(counts->parked)));
	if (queue->activation)
		add_line(&box->label, psprintf("runs %s", routine_label(queue)));
}

/* The sender of event notifications has no queue, and is shown only if it is in use. */
static void
draw_service(Drawing *drawing, const ServiceCensus *counts)
{
	Box		 *box;
	ListCell *cell;

	if (counts->id == EVENT_SERVICE && counts->open == 0)
		return;
	box = box_for(drawing, SHAPE_SERVICE, counts->service->base.name);
	add_line(&box->label, psprintf("%lld dialog%s", COUNTED(counts->open)));
	if (counts->id != EVENT_SERVICE)
		(void) add_arrow(drawing, box,
						 box_for(drawing, SHAPE_QUEUE, queue_label(counts->queue)));
	foreach(cell, counts->service->contracts)
	{
		const Contract *contract = contract_by_id(lfirst_int(cell));

		if (contract != NULL)
			(void) add_arrow(drawing,
							 box_for(drawing, SHAPE_CONTRACT, contract->base.name), box);
	}
}

static Box *
box_for_service(Drawing *drawing, const char *name)
{
	Box *box = find_box(drawing, SHAPE_SERVICE, name);

	return box ? box : box_for(drawing, SHAPE_ELSEWHERE, name);
}

static void
draw_traffic(Drawing *drawing, const Traffic *traffic)
{
	const Contract *contract = contract_by_id(traffic->contract);
	Arrow		   *arrow =
		add_arrow(drawing, box_for_service(drawing, traffic->from->service->base.name),
				  box_for_service(drawing, traffic->far_service));

	arrow->is_traffic = true;
	arrow->is_held = traffic->held > 0;
	if (contract != NULL)
		add_line(&arrow->label, contract->base.name);
	if (traffic->initiated > 0)
		add_line(&arrow->label, psprintf("%lld dialog%s", COUNTED(traffic->initiated)));
	if (traffic->held > 0)
		add_line(&arrow->label, psprintf("%lld held", (long long) traffic->held));
}

/* The arrow leads from the service that the route is for. */
static void
draw_route(Drawing *drawing, const Route *route)
{
	Box *box = box_for(drawing, SHAPE_ROUTE, route->base.name);

	if (route->service == NULL)
		add_line(&box->label, "any service");
	else
		(void) add_arrow(drawing, box_for_service(drawing, route->service), box);
	add_line(&box->label, psprintf("at %s", route->address));
	if (route->mirror != NULL)
		add_line(&box->label, psprintf("or %s", route->mirror));
}

static void
draw_feed(Drawing *drawing, const Feed *feed)
{
	Box *from =
		box_for(drawing, feed->is_schedule ? SHAPE_SCHEDULE : SHAPE_TOPIC, feed->name);

	add_line(&add_arrow(drawing, from, box_for(drawing, SHAPE_QUEUE, feed->queue))->label,
			 feed->when);
}

/* The findings come worst first, and those of one code together. */
static void
draw_finding(Drawing *drawing, const Finding *finding)
{
	static const Shape shapes[] = {[SUBJECT_DATABASE] = SHAPE_NOTE,
								   [SUBJECT_QUEUE] = SHAPE_QUEUE,
								   [SUBJECT_SERVICE] = SHAPE_SERVICE,
								   [SUBJECT_ROUTE] = SHAPE_ROUTE,
								   [SUBJECT_SCHEDULE] = SHAPE_SCHEDULE};
	char			  *line = psprintf("! %s", finding->code);
	Box				  *box;

	if (finding->severity == SEVERITY_INFO || finding->subject.kind == SUBJECT_OTHER)
		return;
	box = box_for(drawing, shapes[finding->subject.kind], finding->subject.name);
	box->fault = Min(box->fault, finding->severity);
	if (strcmp(llast(box->label), line) != 0)
		add_line(&box->label, line);
}

/* Runs the health checks, and draws what they saw. */
void
diagram_build(Diagram *diagram, Health *health)
{
	HASHCTL	  control = {.keysize = sizeof(BoxKey),
						 .entrysize = sizeof(BoxEntry),
						 .hash = hash_key,
						 .match = compare_keys,
						 .hcxt = CurrentMemoryContext};
	Drawing	  drawing = {diagram, hash_create("broker diagram", 64, &control,
											  HASH_ELEM | HASH_FUNCTION | HASH_COMPARE |
												  HASH_CONTEXT)};
	ListCell *cell;

	*diagram = (Diagram){0};
	health_check(health, CENSUS_COMPLETE);
	foreach(cell, health->census.queues)
		draw_queue(&drawing, lfirst(cell));
	foreach(cell, health->census.services)
		draw_service(&drawing, lfirst(cell));
	foreach(cell, health->census.traffic)
		draw_traffic(&drawing, lfirst(cell));
	foreach(cell, definitions_all(KIND_ROUTE))
		draw_route(&drawing, lfirst(cell));
	foreach(cell, health->feeds)
		draw_feed(&drawing, lfirst(cell));
	foreach(cell, health->findings)
		draw_finding(&drawing, lfirst(cell));
}
