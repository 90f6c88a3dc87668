"""The sidecar's log, on stderr. Whatever came from a user stays within its own line."""

import json
import logging
from datetime import UTC, datetime
from enum import StrEnum

from outrider_server.text import printable


class LogFormat(StrEnum):
    text = "text"
    json = "json"


class _OneLine(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def configure(style: LogFormat) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if style is LogFormat.json else _OneLine("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    logging.captureWarnings(True)
