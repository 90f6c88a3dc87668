"""Getting calls to the sidecar: `batches` merges them, `retries` repeats them, and a `channel` carries their bytes.

`aio` and `blocking` add only the waiting, for the two clients. Only `endpoint` and `grpc_channel` may import gRPC.
"""
