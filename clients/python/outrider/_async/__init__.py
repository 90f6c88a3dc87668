"""The client API. `_sync` is generated from this package."""
