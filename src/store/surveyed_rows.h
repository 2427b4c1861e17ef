/*
 * surveyed_rows.h
 *	  Surveys of each table that grows with the traffic.
 */
#ifndef BROKER_SURVEYED_ROWS_H
#define BROKER_SURVEYED_ROWS_H

#include "store/held.h"
#include "store/messages.h"
#include "store/survey.h"

extern void message_survey_begin(Survey *survey, Snapshot snapshot);
extern void message_survey_choose_queue(Survey *survey, int32 queue);
extern bool message_survey_next(Survey *survey, Message *message);
extern void endpoint_survey_begin(Survey *survey, Snapshot snapshot);
extern bool endpoint_survey_next(Survey *survey, Endpoint *endpoint);
extern void endpoint_survey_far_side(Survey *survey, Endpoint *endpoint);
extern void remote_survey_begin(Survey *survey, Snapshot snapshot);
extern bool remote_survey_next(Survey *survey, Endpoint *peer);
extern void held_survey_begin(Survey *survey, Snapshot snapshot);
extern bool held_survey_next(Survey *survey, int64 *sender, HeldMessage *message);

#endif
