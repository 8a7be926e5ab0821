# shellcheck shell=bash
# Takes the place of common.sh in a demo that starts PostgreSQL servers of its own.
# WEIR_POSTGRES may name the directory of PostgreSQL's programs.

programs=${WEIR_POSTGRES:-$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)}
if [[ ! -x $programs/initdb ]]; then
    echo "PostgreSQL's server is missing; install it, or set WEIR_POSTGRES to where initdb is" >&2
    exit 1
fi
# shellcheck source=examples/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

databases=()
((EUID != 0)) || chown nobody "$work"

# PostgreSQL refuses to run as root.
as_owner() {
    if ((EUID == 0)); then
        (cd "$work" && setpriv --reuid=nobody --regid=nogroup --clear-groups "$@")
    else
        "$@"
    fi
}

clean_up() {
    stop_weir
    for data in "${databases[@]}"; do
        as_owner "$programs/pg_ctl" stop -D "$data" -m immediate &>/dev/null || true
    done
    rm -rf "$work"
}
trap clean_up EXIT

# A server has no port, only a socket in its own directory.
address() {
    echo "host=$work/$1 port=5432 user=postgres dbname=postgres"
}

in_database() {
    "$programs/psql" -X -q -v ON_ERROR_STOP=1 "$(address "$1")" "${@:2}"
}

start_database() {
    local data=$work/$1
    databases+=("$data")
    as_owner "$programs/initdb" -D "$data" -U postgres -A trust -E UTF8 --locale=C -N >/dev/null
    as_owner "$programs/pg_ctl" start -s -D "$data" -l "$data/log" \
        -o "-c wal_level=logical -c listen_addresses= -p 5432 -k '$data'"
}
