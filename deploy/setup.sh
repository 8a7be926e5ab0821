#!/bin/sh
# Installs the Debian packages that are missing from the named lists in deploy/packages/.
set -eu

lists_directory=$(dirname "$0")/packages

say() {
    printf '%s\n' "$@" >&2
}

usage() {
    say "usage: $0 [--check] LIST..." \
        "Installs what is missing from the lists: build, run, demo, geofence, test, lint, bench." \
        "With --check it only names what is missing. WEIR_SKIP_SETUP=1 makes it do nothing."
    exit "$1"
}

as_root() {
    if [ "$(id -u)" -eq 0 ]; then
        "$@"
    else
        sudo "$@"
    fi
}

install_packages() {
    as_root env DEBIAN_FRONTEND=noninteractive ${offline:+"$offline"} \
        apt-get install -q -y --no-install-recommends -o DPkg::Lock::Timeout=300 "$@"
}

# The tests start their own sshd and etcd, so these packages must not bring a service to the machine.
service_of() {
    case $1 in
    openssh-server) echo ssh ;;
    etcd-server) echo etcd ;;
    esac
}

retire_services() {
    for service in $services; do
        as_root update-rc.d "$service" disable || say "Check that the service $service is disabled."
        as_root service "$service" stop || true
    done
}

check_only=false
case ${1:-} in
-h | --help) usage 0 ;;
--check)
    check_only=true
    shift
    ;;
esac
[ $# -gt 0 ] || usage 2
for list; do
    [ -f "$lists_directory/$list.txt" ] || {
        say "There is no package list \"$list\"."
        usage 2
    }
done
[ -z "${WEIR_SKIP_SETUP:-}" ] || exit 0

wanted=$(for list; do sed '/^#/d' "$lists_directory/$list.txt"; done | sort -u | xargs)

if ! command -v dpkg-query >/dev/null || ! command -v apt-get >/dev/null; then
    say "This system has no apt, so packages are neither checked nor installed." \
        "Weir needs the equivalents of these from Debian 12:" "  $wanted"
    exit 0
fi

installed=" $(dpkg-query --show --showformat='${db:Status-Status} ${Package}\n' |
    sed -n 's/^installed //p' | tr '\n' ' ')"
missing=
for package in $wanted; do
    case $installed in
    *" $package "*) ;;
    *) missing="$missing $package" ;;
    esac
done
[ -n "$missing" ] || exit 0

say "These packages are missing:" " $missing"
if $check_only; then
    say "Install them with: $0 $*" "If you have them from elsewhere, set WEIR_SKIP_SETUP=1."
    exit 1
fi
if [ "$(id -u)" -ne 0 ] && ! command -v sudo >/dev/null; then
    say "Installing needs root, and there is no sudo. As root, run: $0 $*"
    exit 1
fi
if [ -t 0 ]; then
    printf 'Install them with apt-get? [Y/n] ' >&2
    read -r answer || answer=no
    case $answer in
    '' | [Yy]*) ;;
    *)
        say "Nothing was installed."
        exit 1
        ;;
    esac
fi

# One unreachable source need not stop the install, which reports whatever it cannot fetch.
as_root apt-get update -q || say "apt-get update failed; trying with the lists at hand."

offline=
others=
servers=
services=
for package in $missing; do
    service=$(service_of "$package")
    if [ -z "$service" ]; then
        others="$others $package"
        continue
    fi
    servers="$servers $package"
    # One that runs already was set up in another way, and is not ours to stop.
    as_root service "$service" status >/dev/null 2>&1 || services="$services $service"
done
# shellcheck disable=SC2086 # one word for each package
[ -z "$others" ] || install_packages $others
[ -n "$servers" ] || exit 0

# While systemd is taken to be offline, it starts nothing. Another init does, and is told to stop.
trap retire_services EXIT
trap 'exit 1' HUP INT TERM
offline=SYSTEMD_OFFLINE=1
# shellcheck disable=SC2086
install_packages $servers
