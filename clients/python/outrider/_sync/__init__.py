# Generated from _async/__init__.py by `make proto`.
"""The client API. `_sync` is generated from this package."""
