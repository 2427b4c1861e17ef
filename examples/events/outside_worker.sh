#!/bin/sh
# Sleeps until QUEUE_ACTIVATION calls, and then works until the queue is empty.
#
# outside_worker.sql sets it up. It connects as psql does, by PGDATABASE and the like.
set -eu

sql() {
	psql -XAtq -v ON_ERROR_STOP=1 "$@"
}

# The receive and its result commit together. The empty receive at the end tells the
# broker that the next message needs a new call.
work() {
	while [ -n "$(sql -c "INSERT INTO public.finished_reports
		SELECT message_text FROM broker_receive('public.reports') RETURNING true")" ]; do
		echo "finished a report"
	done
}

while :; do
	queue=$(sql -c "CALL broker_wait('public.calls')" -c "
		SELECT (xpath('/EVENT_INSTANCE/ObjectName/text()', message_text::xml))[1]
		FROM broker_receive('public.calls')")
	if [ "$queue" = reports ]; then
		work
	fi
done
