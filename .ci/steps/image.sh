#!/usr/bin/env bash
# Builds the image from HEAD, with and without the sentence model, then tests both and the files in deploy/.
# It needs no Docker engine and no image registry: buildah builds, on a base made of Debian's packages.
set -euo pipefail

.ci/debian.sh

scratch=$(mktemp -d)
trap 'rm -rf --one-file-system "$scratch"' EXIT
chmod 755 "$scratch"
# A store of its own, so that the run leaves no images behind.
# vfs works anywhere, but copies every layer whole.
export STORAGE_DRIVER=overlay
mkdir "$scratch"/{lower,upper,work,merged}
if mount -t overlay -o "lowerdir=$scratch/lower,upperdir=$scratch/upper,workdir=$scratch/work" overlay "$scratch/merged"; then
    umount "$scratch/merged"
else
    STORAGE_DRIVER=vfs
fi
printf '[storage]\ndriver = "%s"\ngraphroot = "%s/images"\nrunroot = "%s/run"\n[storage.options.overlay]\nskip_mount_home = "true"\n' \
    "$STORAGE_DRIVER" "$scratch" "$scratch" >"$scratch/storage.conf"
export CONTAINERS_STORAGE_CONF=$scratch/storage.conf BUILDER=buildah BUILDAH_ISOLATION=chroot

python3 -m venv "$scratch/schemas"
"$scratch/schemas/bin/pip" install --quiet 'kubernetes-validate>=1.37,<1.38'

export BASE=localhost/outrider-base
tools/make-base-image.sh "$BASE"
git clone --quiet . "$scratch/source"
make -C "$scratch/source" image IMAGE=outrider
make -C "$scratch/source" image IMAGE=outrider-semantic SEMANTIC=1 MODEL=Xenova/all-MiniLM-L6-v2 # a small model

PATH=$PATH:$scratch/schemas/bin TEST_IMAGE=outrider TEST_SEMANTIC_IMAGE=outrider-semantic pytest -q -rs tests/deploy
