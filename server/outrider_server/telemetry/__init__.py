"""Logs, metrics and spans. It reads from `api`, `runtime` and `config`, none of which may import it."""
