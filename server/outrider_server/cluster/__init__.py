"""Sidecars that share a store: each space has one owner, and the others forward its calls. It may import `api`."""
