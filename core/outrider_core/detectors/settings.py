"""The thresholds of the loop detectors: the config keys under `profiles.NAME.loops`."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Le

from outrider_core.units import Seconds, Share

# Which occurrence is refused. The one before it gets a warning.
Occurrence = Annotated[int, Ge(2), Le(1_000_000)]


@dataclass(frozen=True)
class LoopSettings:
    repeats: Occurrence = 3  # of one message or call, and laps of a cycle
    near_repeats: Occurrence = 3
    rejections: Occurrence = 3
    courtesies: Occurrence = 5
    text_similarity: Share = 0.85  # cosine of built-in vectors
    vector_similarity: Share = 0.95  # cosine of vectors from the caller or a sentence model
    polling_tools: frozenset[str] = frozenset()
    polling_deadline: Seconds = 3600.0
