# shellcheck shell=bash
# What the demos share. Each sources this with the build directory as $1.

weir=$1/weir
work=$(mktemp -d)
server=

step() {
    printf '\n== %s\n' "$*"
}

answer() {
    "$weir" sql --format csv -c "$1" | tail -n 1
}

# Prints a query's answer, once all that was published has taken effect.
show() {
    "$weir" sql -c FLUSH 2>/dev/null
    "$weir" sql -c "$1"
}

# Runs `weir up` with these options: on the usual port, or another if that is taken.
# shellcheck disable=SC2120 # not every demo has options
start_weir() {
    local port line
    for port in ${WEIR_PORT:-7400 17400 18400 19400}; do
        exec 3< <(exec "$weir" up --dir "$work/weir" --port "$port" "$@" 2>"$work/log")
        server=$!
        if read -r line <&3 && [[ $line == ready* ]]; then
            export WEIR_URL=tcp://127.0.0.1:$port
            return
        fi
        server=
        rm -rf "$work/weir"
    done
    cat "$work/log" >&2
    exit 1
}

# SIGKILL, and a new start on the same directory.
crash_weir() {
    kill -KILL "$server"
    while kill -0 "$server" 2>/dev/null; do
        sleep 0.01
    done
    WEIR_PORT=${WEIR_URL##*:} start_weir
}

# Ends Weir and the demo's background jobs.
stop_weir() {
    jobs -p | xargs -r kill 2>/dev/null || true
    if [[ -n $server ]] && kill "$server" 2>/dev/null; then
        cat <&3 >/dev/null
    fi
    wait
}

trap 'stop_weir; rm -rf "$work"' EXIT
