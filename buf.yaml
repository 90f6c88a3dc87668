version: v2
modules:
  - path: proto
lint:
  use: [STANDARD]
  ignore_only:
    # Batch and Pipeline carry the same messages on purpose.
    RPC_REQUEST_RESPONSE_UNIQUE: [proto/outrider/v1/pipeline.proto]
    RPC_REQUEST_STANDARD_NAME: [proto/outrider/v1/pipeline.proto]
    RPC_RESPONSE_STANDARD_NAME: [proto/outrider/v1/pipeline.proto]
breaking:
  use: [FILE]
