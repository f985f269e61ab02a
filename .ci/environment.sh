#!/bin/sh
# The Makefile's set-up.
#   create  makes or updates .env/ with a conda client, or else as a venv
#   check   fails, before the long install, where that will leave no usable Verilator
set -eu

fail() {
    echo "error: $1" >&2
    exit 2
}

client=
for name in micromamba "${MAMBA_EXE:-}" mamba conda "${CONDA_EXE:-}"; do
    if [ -n "$name" ] && client=$(command -v "$name"); then break; fi
done
# A venv stays one, even if a client turns up later.
if [ -f .env/pyvenv.cfg ]; then client=; fi

case $1 in
check)
    if [ -z "$client" ] && ! verilator --version 2>/dev/null | awk '$2 >= 5.036 { ok = 1 } END { exit !ok }'; then
        fail "Verilator 5.036 or later is not on PATH; install it, or install micromamba (https://mamba.readthedocs.io), remove any .env and run make again"
    fi
    ;;
create)
    if [ -n "$client" ]; then
        if [ -d .env/conda-meta ]; then verb=update; else verb=create; fi
        echo "Setting up .env with $client"
        CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
            "$client" env "$verb" --quiet --prefix "$PWD/.env" --file environment.yml
    elif [ ! -x .env/bin/pip ]; then
        for name in python3.11 python3.12 python3.13 python3 ""; do
            [ -n "$name" ] || fail "Python 3.11 or later is not on PATH; install it, or micromamba (https://mamba.readthedocs.io)"
            if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then break; fi
        done
        echo "Setting up .env as a venv of $name"
        "$name" -m venv .env
    fi
    ;;
esac
