# shellcheck shell=bash
# Adds up several test runs.

total_passed=0
total_failed=0
stage_lines=()

# stage TITLE COMMAND...
#
# Runs COMMAND and takes over its line "N passed, N failed". A command that fails without
# counting a failure, in the build for instance, counts as one.
stage() {
	local title=$1 counts='^([0-9]+) passed, ([0-9]+) failed$' log status=0 passed failed
	shift

	echo "==== $title"
	log=$(mktemp)
	"$@" | tee "$log" | sed -u -E "/$counts/d" || status=$?
	read -r passed failed < <(sed -n -E "s/$counts/\1 \2/p" "$log") || passed=0 failed=0
	rm "$log"
	((status == 0 || failed > 0)) || failed=1

	total_passed=$((total_passed + passed))
	total_failed=$((total_failed + failed))
	if ((failed == 0)); then
		stage_lines+=("ok      $title")
	else
		stage_lines+=("FAILED  $title")
	fi
}

report_stages() {
	printf '%s\n' '' "${stage_lines[@]}" "$total_passed passed, $total_failed failed"
	((total_failed == 0))
}
