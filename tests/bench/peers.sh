#!/usr/bin/env bash
# Installs Flink and DuckDB from conda-forge into a directory: peers.sh DIRECTORY.
set -euo pipefail

install() {
    local prefix=$1 proof=$2
    shift 2
    [[ -e $prefix/$proof ]] && return
    if ! command -v micromamba >/dev/null; then
        echo "The benchmark's peers come from conda-forge, which needs micromamba on the PATH:" >&2
        echo "https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" >&2
        exit 1
    fi
    micromamba create --yes --quiet --prefix "$prefix" --override-channels -c conda-forge "$@"
}

mkdir -p "$1"
peers=$(realpath "$1")
# Only Flink's jars are wanted, and they run on the system's Java.
install "$peers/flink" pyflink/lib --no-deps apache-flink-libraries=2.1.0
install "$peers/duckdb" bin/duckdb duckdb-cli=1.5
