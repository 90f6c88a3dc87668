"""The least that a grpc.aio server can do: python -m benchmarks.versus.empty_server PORT"""

import sys

import grpc
import uvloop

from outrider.v1.board_pb2 import PutRequest, PutResponse


async def put(request, context):
    return PutResponse()


async def serve(port):
    server = grpc.aio.server()
    handler = grpc.unary_unary_rpc_method_handler(put, PutRequest.FromString, PutResponse.SerializeToString)
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler("outrider.v1.BoardService", {"Put": handler})]
    )
    server.add_insecure_port(f"127.0.0.1:{port}")
    await server.start()
    await server.wait_for_termination()


if __name__ == "__main__":
    uvloop.run(serve(sys.argv[1]))
