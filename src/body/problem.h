/*
 * problem.h
 *	  What is wrong with some XML.  Private to this directory.
 */
#ifndef BROKER_BODY_PROBLEM_H
#define BROKER_BODY_PROBLEM_H

#include "body/libxml.h"

/* The first thing found wrong.  Recording it allocates nothing. */
typedef struct XmlProblem
{
	bool found;
	bool out_of_memory;
	int	 line;
	char message[400]; /* UTF-8, perhaps cut within a character */
} XmlProblem;

extern void	 body_problem_record(XmlProblem *problem, int line, const char *fmt,
								 va_list args) pg_attribute_printf(3, 0);
extern void	 body_problem_from_libxml(XmlProblem *problem, LibxmlError error, int line);
extern char *body_problem_message(const XmlProblem *problem);
extern void	 body_xml_out_of_memory(void);

#endif /* BROKER_BODY_PROBLEM_H */
