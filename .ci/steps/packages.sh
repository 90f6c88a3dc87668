#!/usr/bin/env bash
# Builds the distributions from HEAD, and installs them outside the checkout on each supported Python.
set -euo pipefail

REQUIRE_PYTHONS=1 pytest -q -rs --durations=10 -m integration tests/packaging
