from typing import final

__all__ = ["Plain", "scan"]

@final
class Plain:
    """A put, reserve or settle with none but the commonest fields."""

    @property
    def task(self) -> str: ...
    @property
    def agent(self) -> str: ...

def scan(batch: bytes) -> list[Plain | None] | None:
    """One item for each call of a BatchRequest that protobuf has accepted; None if it is laid out unusually."""
