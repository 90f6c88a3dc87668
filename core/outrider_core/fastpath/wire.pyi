from typing import final

__all__ = ["FastCall", "scan"]

@final
class FastCall:
    """A put with none but the commonest fields."""

    @property
    def task(self) -> str: ...
    @property
    def agent(self) -> str: ...

def scan(batch: bytes) -> list[FastCall | None] | None:
    """One item for each call of a BatchRequest that protobuf has accepted; None if it is laid out unusually."""
