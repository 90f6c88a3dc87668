version: v2
plugins:
  - local: protoc-gen-ts_proto
    out: .
    strategy: all
    opt:
      - outputServices=grpc-js
      # Amounts and counters stay below 2^53. A larger one fails to decode; it is never rounded.
      - forceLong=number
      - useMapType=true
      - removeEnumPrefix=true
      - unrecognizedEnum=false
      - outputJsonMethods=false
      - useExactTypes=false
      - exportCommonSymbols=false
      - annotateFilesWithVersion=false
