#!/bin/sh
# One job of the queue that worker.sql creates. broker-worker does the rest:
#
#   broker-worker -d shop -q reports -- ./worker.sh
set -eu

pages=$(cat)
case $pages in
	'' | *[!0-9]*)
		echo "not a number of pages" >&2
		exit 1
		;;
esac
for _ in $(seq "$pages"); do
	sleep 0.1 # The slow work goes here.
done

# A job that writes nothing to the database just exits. This one acknowledges itself, as its
# last act, so that its row and its end commit together. psql quotes the variables.
psql -Xq -d "$BROKER_DATABASE" -v ON_ERROR_STOP=1 \
	-v job="$BROKER_JOB_ID" -v pages="$pages" -v token="$BROKER_TOKEN" <<'SQL'
INSERT INTO finished_reports SELECT :'job', :'pages' WHERE broker_ack(:'token');
SQL
