/*
 * endings.h
 *	  Records how a job has finished.
 */
#ifndef BROKER_ENDINGS_H
#define BROKER_ENDINGS_H

#include "store/messages.h"

extern void job_keep(const Queue *queue, const Message *job, JobEnding ending);
extern bool job_remove(const Queue *queue, Message *job, JobEnding ending);
extern void job_make_way(const Queue *queue, const Message *job);

#endif
