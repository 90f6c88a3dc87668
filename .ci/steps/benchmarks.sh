#!/usr/bin/env bash
# The benchmarks still load. Running them needs a quiet machine, and test_versus.py needs the peers' clients.
set -euo pipefail

pytest -qq --collect-only benchmarks --ignore benchmarks/test_versus.py
