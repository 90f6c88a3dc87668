#!/usr/bin/env bash
# Fetches what the tests and the steps need. It runs beside `make lint`, which spends that time compiling the core.
set -euo pipefail

.ci/debian.sh
make --silent tools adapter-environments
