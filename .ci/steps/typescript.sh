#!/usr/bin/env bash
# The TypeScript client: its stubs are current, and it works against a real sidecar.
set -euo pipefail

npm ci --prefix clients/typescript --no-audit --no-fund
npm run check --prefix clients/typescript
pytest -q -m integration tests/typescript
