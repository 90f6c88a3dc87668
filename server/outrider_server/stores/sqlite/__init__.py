"""The default store: one SQLite file in WAL mode with `synchronous=FULL`, one connection, one process."""
