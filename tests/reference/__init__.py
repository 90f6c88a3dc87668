"""Plain-Python versions of the native modules, for tests to check against and benchmarks to time against."""
