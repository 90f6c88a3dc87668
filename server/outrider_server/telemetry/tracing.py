"""Whether to make OpenTelemetry spans. Only `spans` needs the extra `otel`."""

import logging
import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from outrider_server.telemetry.spans import Spans

log = logging.getLogger(__name__)


def from_environment() -> "Spans | None":
    variable = os.environ.get
    has_endpoint = variable("OTEL_EXPORTER_OTLP_ENDPOINT") or variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    exporter = variable("OTEL_TRACES_EXPORTER") or ("otlp" if has_endpoint else "none")
    if exporter == "none" or variable("OTEL_SDK_DISABLED", "").lower() == "true":
        return None
    # These variables are often set for a whole pod, so one that cannot be honoured does not stop the sidecar.
    protocol = variable("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or variable("OTEL_EXPORTER_OTLP_PROTOCOL")
    if exporter != "otlp" or (protocol or "http/protobuf") not in ("http/protobuf", "grpc"):
        log.warning("no spans will be sent: the exporter must be otlp, over http/protobuf or grpc")
        return None
    try:
        from outrider_server.telemetry.spans import Spans

        return Spans(over_grpc=protocol == "grpc")
    except ImportError:
        log.warning("no spans will be sent: OTEL_* variables ask for them, but outrider[otel] is not installed")
    except ValueError as error:
        log.warning("no spans will be sent: an OTEL_* variable is wrong: %s", error)
    return None
