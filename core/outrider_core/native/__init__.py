"""The hot paths, compiled with Cython and free of protobuf."""
