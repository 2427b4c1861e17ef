# shellcheck shell=bash
# Installs missing Debian packages, without creating a cluster or starting a service.

on_debian() {
	have dpkg-query && have apt-get
}

as_root() {
	if ((EUID == 0)); then
		"$@"
	else
		sudo "$@"
	fi
}

apt_get() {
	as_root env DEBIAN_FRONTEND=noninteractive \
		apt-get -qq -y -o DPkg::Lock::Timeout=600 "$@" </dev/null >/dev/null
}

# need_packages PACKAGE...
need_packages() {
	local package installed missing=()

	(($# > 0)) || return 0
	if ! on_debian; then
		say "This needs the equivalents of these Debian packages: $*"
		return
	fi

	installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' "$@" 2>/dev/null || true)
	for package; do
		grep -qxF "installed $package" <<<"$installed" || missing+=("$package")
	done
	((${#missing[@]} > 0)) || return 0

	((EUID == 0)) || have sudo || die "as root, run: apt-get install ${missing[*]}"
	say "Installing Debian packages: ${missing[*]}"
	install_packages "${missing[@]}"
}

install_packages() (
	overrides=()
	trap 'as_root rm -f "${overrides[@]}"' EXIT

	# Writes a file that lasts for this installation, unless the system has its own.
	override() {
		[[ ! -e $1 ]] || return 0
		overrides+=("$1")
		as_root install -D -m "$2" /dev/null "$1"
		printf '%b\n' "$3" | as_root tee "$1" >/dev/null
	}

	override /usr/sbin/policy-rc.d 755 '#!/bin/sh\nexit 101'
	override /etc/postgresql-common/createcluster.d/broker.conf 644 'create_main_cluster = off'

	apt_get update || say "Could not refresh the package lists; using the present ones."
	apt_get install --no-install-recommends "$@" || die "could not install: $*"
)
