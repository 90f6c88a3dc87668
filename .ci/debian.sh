#!/usr/bin/env bash
# Installs the Debian packages that any step needs, if they are missing. One list serves all steps, because apt is
# slow to start and only one may run at a time.
set -euo pipefail

missing=()
compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || missing+=(postgresql)
command -v chromium >/dev/null || missing+=(chromium fonts-liberation)
command -v firefox-esr >/dev/null || missing+=(firefox-esr)
[ -x /usr/sbin/pgbouncer ] || missing+=(pgbouncer)
command -v ip >/dev/null || missing+=(iproute2)
for program in buildah ccache debootstrap; do
    command -v "$program" >/dev/null || missing+=("$program")
done

if ((${#missing[@]})); then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "${missing[@]}" >/dev/null
fi
