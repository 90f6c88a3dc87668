"""The operations on a space, as the protos describe them. It needs no gRPC, so the core reads it too."""

import re

from google.protobuf.descriptor import MethodDescriptor

from outrider.v1 import pipeline_pb2

# By the name that each has in a batch, such as "open_task".
METHODS: dict[str, MethodDescriptor] = {
    re.sub("(?<=.)([A-Z])", r"_\1", method.name).lower(): method
    for file in pipeline_pb2.DESCRIPTOR.dependencies
    for service in file.services_by_name.values()
    for method in service.methods
}
