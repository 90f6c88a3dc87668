"""Getting calls to the sidecar. `aio` and `blocking` offer the same names, for the two clients."""
