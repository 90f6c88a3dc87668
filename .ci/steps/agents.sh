#!/usr/bin/env bash
# Real coding agents and the providers' libraries, through `outrider run`, against a scripted provider.
# They run in a network namespace that has only loopback, so none can reach a real provider or call home.
set -euo pipefail

.ci/debian.sh
make --silent agent-programs

as_root=()
[ "$(id -u)" = 0 ] || as_root=(--map-root-user)
unshare --net "${as_root[@]}" sh -c 'ip link set lo up && exec pytest -q -rsf -m integration tests/agents "$@"' sh "$@"
