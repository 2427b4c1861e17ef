# shellcheck shell=bash
# The start of every script: strict mode, the top of the source tree, messages.

set -euo pipefail
shopt -s nullglob inherit_errexit

cd "$(dirname "${BASH_SOURCE[0]}")/../.."

say() {
	printf '%s\n' "$*" >&2
}

die() {
	say "${0##*/}: $*"
	exit 1
}

# Prints the comment that opens the script, and fails.
usage() {
	sed -n '2,/^$/s/^# \?//p' "scripts/${0##*/}" >&2
	exit 2
}

have() {
	command -v "$1" >/dev/null
}
