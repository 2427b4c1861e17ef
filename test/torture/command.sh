#!/usr/bin/env bash
# Usage: broker-worker -q commands -- command.sh LOG
#
# Does a job of the workshop, and appends a line to LOG when it begins and when it ends.

log=$1
run=$$.$RANDOM
read -r name number mode

echo "begin $run $name $number" >>"$log"
if [[ $mode == together ]]; then
	until (($(grep -c ^begin "$log") > 1)); do sleep 0.01; done
else
	# A few runs outlast a lease, so one that survived its worker would meet its successor.
	case $((RANDOM % 50)) in
		0) sleep 4 ;;
		1 | 2) exit 1 ;;
		3) exit 75 ;;
		*) sleep "0.0$((RANDOM % 10))" ;;
	esac
fi
echo "end $run $name $number" >>"$log"

((number % 4 != 0)) || exec psql -Xq -d "$BROKER_DATABASE" -c "CALL finish_command('$BROKER_TOKEN', '$name', $number)"
