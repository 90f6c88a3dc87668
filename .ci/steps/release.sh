#!/usr/bin/env bash
# What was written against the last release keeps working: its clients, examples and tests run against today's
# sidecar, and today's sidecar opens its stores and its backup. It takes the release from git's history.
set -euo pipefail

make --silent .venv-uv/installed
REQUIRE_POSTGRES=1 pytest -q -rsf tests/release tests/format -k 'test_old_programs or v1' "$@"
