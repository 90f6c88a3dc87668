#!/usr/bin/env bash
# The pages of the manual that are too slow to follow in `make test`.
set -euo pipefail

pytest -q -rs -m integration tests/docs
