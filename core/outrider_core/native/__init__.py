"""The hot data structures and text kernels, compiled with Cython. They import neither protobuf nor other packages."""
