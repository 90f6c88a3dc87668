#!/usr/bin/env bash
# The checks on real processes that are too slow for `make test`: planted bugs, a cluster, floods, and limits at their defaults.
set -euo pipefail

pytest -q -rs -m integration tests/history tests/faults tests/limits tests/server/proxy tests/server/stores tests/coding_agents
