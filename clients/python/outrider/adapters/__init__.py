"""Outrider beside a framework. Each module here is named after one, and needs the extra of that name."""

from outrider.adapters._shared.options import Options
from outrider.adapters._shared.requests import RequestTasks
from outrider.adapters._shared.stop import Stopped

__all__ = ["Options", "RequestTasks", "Stopped"]
