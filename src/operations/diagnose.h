/*
 * diagnose.h
 *	  Finds what would stop a dialog between two services.
 */
#ifndef BROKER_DIAGNOSE_H
#define BROKER_DIAGNOSE_H

#include "dialog/dialog.h"
#include "operations/health.h"

extern void diagnose(Health *health, const NewDialog *request);

#endif
