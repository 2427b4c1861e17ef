/*
 * problem.c
 *	  What is wrong with some XML, kept until an error may be raised.
 */
#include "postgres.h"

#include "body/encoding.h"
#include "body/problem.h"

void
body_xml_out_of_memory(void)
{
	ereport(ERROR, (errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"),
					errdetail("Failed while processing XML.")));
}

void
body_problem_record(XmlProblem *problem, int line, const char *fmt, va_list args)
{
	if (problem->found)
		return;
	problem->found = true;
	problem->line = line;
	vsnprintf(problem->message, sizeof(problem->message), fmt, args);
}

/* Record an error of libxml2's if it matters and is the first. */
void
body_problem_from_libxml(XmlProblem *problem, LibxmlError error, int line)
{
	if (problem->found || !libxml_error_matters(error))
		return;

	problem->found = true;
	problem->out_of_memory = (error->code == XML_ERR_NO_MEMORY || error->message == NULL);
	problem->line = line;
	if (error->message != NULL)
		snprintf(problem->message, sizeof(problem->message), "%s", error->message);
}

/*
 * Return a problem's message as one line in the server encoding.  Running out
 * of memory is no fault of the XML, so that is raised as an error instead.
 */
char *
body_problem_message(const XmlProblem *problem)
{
	char		   line[sizeof(problem->message)];
	int			   full_len = strlen(problem->message);
	int			   len = pg_encoding_verifymbstr(PG_UTF8, problem->message, full_len);
	bool		   cut = (len < full_len || full_len == sizeof(problem->message) - 1);
	StringInfoData buf;

	if (problem->out_of_memory)
		body_xml_out_of_memory();

	for (int i = 0; i < len; i++)
		line[i] = (unsigned char) problem->message[i] < ' ' ? ' ' : problem->message[i];
	while (len > 0 && (line[len - 1] == ' ' || line[len - 1] == '.'))
		len--;

	initStringInfo(&buf);
	body_append_utf8(&buf, line, len, true);
	if (cut)
		appendStringInfoString(&buf, " [...]");
	return buf.data;
}
