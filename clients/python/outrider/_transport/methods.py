"""The sidecar's methods, and how a call's fields become a request."""

import math
from typing import Any, NamedTuple

from google.protobuf.message_factory import GetMessageClass

from outrider import _contract, _wire
from outrider.errors import InvalidCall, Refused
from outrider.v1 import cluster_pb2
from outrider.v1.pipeline_pb2 import BatchRequest, BatchResponse

BATCH = "/outrider.v1.PipelineService/Batch"
PIPELINE = "/outrider.v1.PipelineService/Pipeline"

Fields = dict[str, Any]


class Method(NamedTuple):
    path: str
    request_type: Any
    response_type: Any
    writes: bool


_SPANNING = cluster_pb2.DESCRIPTOR.services_by_name["ClusterService"].methods_by_name
_ACROSS_SPACES = {"get_status": _SPANNING["GetStatus"], "get_usage": _SPANNING["GetUsage"]}
METHODS = {
    name: Method(
        f"/{method.containing_service.full_name}/{method.name}",
        GetMessageClass(method.input_type),
        GetMessageClass(method.output_type),
        "serial" in method.input_type.fields_by_name,
    )
    for name, method in (_contract.METHODS | _ACROSS_SPACES).items()
}
BATCH_METHOD = Method(BATCH, BatchRequest, BatchResponse, writes=True)


def build(name: str, space: str, fields: Fields, wait: float) -> Any:
    if not (isinstance(wait, int | float) and 0 <= wait < math.inf):
        raise InvalidCall(f"wait must be a number of seconds, not {wait!r}")
    own: Fields = {} if name in _ACROSS_SPACES else {"space": space, "wait_seconds": wait} if wait else {"space": space}
    try:
        return METHODS[name].request_type(**own, **fields)
    except (TypeError, ValueError, OverflowError) as error:
        raise unsendable(name, fields, error) from None


def unsendable(name: str, fields: Fields, error: Exception) -> InvalidCall:
    """Finds the field at fault, since protobuf's own errors seldom name it."""
    for field, value in fields.items():
        try:
            METHODS[name].request_type(**{field: value})
        except (TypeError, ValueError, OverflowError):
            return InvalidCall(f"{field} cannot be {ascii(value)[:80]}: {str(error)[:200]}")
    return InvalidCall(str(error)[:200])


def refusal_in(name: str, response: Any) -> Refused | None:
    """A refusal is an error, except that of a send, which is part of its verdict."""
    if name == "send" or name in _ACROSS_SPACES:
        return None
    return _wire.refused(response.refusal) if response.HasField("refusal") else None
