"""The Python client of Outrider. `AsyncClient` has the same shape as `Client`, awaited."""

import importlib
from typing import TYPE_CHECKING

from outrider.errors import (
    AccessDenied,
    BudgetExceeded,
    Conflict,
    Deadlock,
    InvalidCall,
    Locked,
    OutriderError,
    Refused,
    Unavailable,
)

if TYPE_CHECKING:
    from outrider._async.client import AsyncClient
    from outrider._sync.client import Client

DEFAULT_ADDRESS = "127.0.0.1:7411"

__all__ = [
    "DEFAULT_ADDRESS",
    "AccessDenied",
    "AsyncClient",
    "BudgetExceeded",
    "Client",
    "Conflict",
    "Deadlock",
    "InvalidCall",
    "Locked",
    "OutriderError",
    "Refused",
    "Unavailable",
]

# Imported on first use, so that the generated messages can be had without gRPC.
_CLIENTS = {"AsyncClient": "outrider._async.client", "Client": "outrider._sync.client"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _CLIENTS:
            raise AttributeError(f"module 'outrider' has no attribute {name!r}")
        return getattr(importlib.import_module(_CLIENTS[name]), name)
