"""Reading a config file into the core's `Settings`, or saying where it is wrong. It may import `api`, for grants."""

from outrider_server.config._problems import ConfigError, Problem
from outrider_server.config.loader import Review, json_schema, load, review

__all__ = ["ConfigError", "Problem", "Review", "json_schema", "load", "review"]
