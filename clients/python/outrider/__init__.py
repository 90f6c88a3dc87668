"""The Python client of Outrider. `AsyncClient` has the same shape as `Client`, awaited."""

# Not imported from `typing`, which takes a while to load, and `outrider hook` starts on every tool call.
TYPE_CHECKING = False

if TYPE_CHECKING:
    from outrider._async.agent import AsyncAgent, AsyncReceivedMessage
    from outrider._async.board import AsyncBoard, AsyncLock
    from outrider._async.client import AsyncClient
    from outrider._async.escalation import AsyncApproval, AsyncEscalation
    from outrider._async.hold import AsyncHold
    from outrider._async.task import AsyncTask
    from outrider._async.worker import AsyncStep
    from outrider._sync.agent import Agent, ReceivedMessage
    from outrider._sync.board import Board, Lock
    from outrider._sync.client import Client
    from outrider._sync.escalation import Approval, Escalation
    from outrider._sync.hold import Hold
    from outrider._sync.task import Task
    from outrider._sync.worker import Step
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

DEFAULT_ADDRESS = "127.0.0.1:7411"

__all__ = [
    "DEFAULT_ADDRESS",
    "AccessDenied",
    "Agent",
    "Approval",
    "AsyncAgent",
    "AsyncApproval",
    "AsyncBoard",
    "AsyncClient",
    "AsyncEscalation",
    "AsyncHold",
    "AsyncLock",
    "AsyncReceivedMessage",
    "AsyncStep",
    "AsyncTask",
    "Board",
    "BudgetExceeded",
    "Client",
    "Conflict",
    "Deadlock",
    "Escalation",
    "Hold",
    "InvalidCall",
    "Lock",
    "Locked",
    "OutriderError",
    "ReceivedMessage",
    "Refused",
    "Step",
    "Task",
    "Unavailable",
]

# Imported on first use, so that the generated messages and the local channel can be had without the rest.
_MODULES = {
    "Agent": "agent",
    "Board": "board",
    "Client": "client",
    "Approval": "escalation",
    "Escalation": "escalation",
    "Hold": "hold",
    "Lock": "board",
    "ReceivedMessage": "agent",
    "Step": "worker",
    "Task": "task",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name in ("errors", "models"):
            return import_module(f"outrider.{name}")
        if name not in __all__:
            raise AttributeError(f"module 'outrider' has no attribute {name!r}")
        plain = name.removeprefix("Async")
        module = f"{'_sync' if plain == name else '_async'}.{_MODULES[plain]}" if plain in _MODULES else "errors"
        return getattr(import_module(f"outrider.{module}"), name)
