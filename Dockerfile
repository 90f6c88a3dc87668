# Any image of the Debian family with Python 3.11 or later, its headers and its venv module.
ARG BASE=docker.io/library/python:3.13-slim

FROM ${BASE} AS wheel
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev
WORKDIR /source
COPY . .
# Both secrets are optional. tools/build-image.sh uses them to pass in this host's certificates and package index.
RUN --mount=type=secret,id=ca --mount=type=secret,id=env \
    if [ -s /run/secrets/env ]; then . /run/secrets/env; fi \
    && python3 -m venv /builder \
    && /builder/bin/pip wheel --no-deps --wheel-dir /wheels .

FROM wheel AS install
# SEMANTIC=1 adds the sentence model: the default one, or the one that MODEL names on Hugging Face.
ARG SEMANTIC=0
ARG MODEL=
RUN --mount=type=secret,id=ca --mount=type=secret,id=env \
    if [ -s /run/secrets/env ]; then . /run/secrets/env; fi \
    && case "${SEMANTIC}" in \
        0 | "") extras="[postgres]" ;; \
        1) extras="[postgres,semantic]" ;; \
        *) echo "SEMANTIC takes 0 or 1, not ${SEMANTIC}" >&2; exit 1 ;; \
    esac \
    && python3 -m venv --without-pip /opt/outrider \
    && /builder/bin/pip --python /opt/outrider/bin/python install "$(echo /wheels/*.whl)${extras}" \
    && if [ "${SEMANTIC}" = 1 ]; then \
        HF_HUB_CACHE=/opt/outrider/models /opt/outrider/bin/python tools/fetch_model.py "${MODEL}"; \
    fi \
    && chmod -R a+rX /opt/outrider

FROM ${BASE}
RUN groupadd --gid 7411 outrider \
    && useradd --uid 7411 --gid 7411 --no-create-home --home-dir /data --shell /usr/sbin/nologin outrider \
    && install --directory --owner 7411 --group 7411 --mode 0770 /data /run/outrider
COPY --from=install /opt/outrider /opt/outrider
# With neither tokens nor consent, the sidecar refuses this port and says what to set.
# The socket serves the health check, and commands run inside the container.
ENV PATH=/opt/outrider/bin:${PATH} \
    OUTRIDER_LISTEN="0.0.0.0:7411 unix:/run/outrider/outrider.sock" \
    OUTRIDER_ADDRESS=unix:/run/outrider/outrider.sock \
    OUTRIDER_STORE=/data/outrider.db \
    HF_HUB_CACHE=/opt/outrider/models \
    HF_HUB_OFFLINE=1
LABEL org.opencontainers.image.title=Outrider org.opencontainers.image.licenses=Apache-2.0
# A number, so that Kubernetes can tell that it is not root.
USER 7411:7411
WORKDIR /data
VOLUME ["/data", "/run/outrider"]
# The second port is for the proxy, which OUTRIDER_PROXY=0.0.0.0:7413 turns on.
EXPOSE 7411 7413
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["outrider", "health"]
STOPSIGNAL SIGTERM
ENTRYPOINT ["outrider"]
CMD ["serve"]
