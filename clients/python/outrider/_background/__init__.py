"""Work in the background. `aio` and `blocking` offer the same names, on tasks and on threads."""
