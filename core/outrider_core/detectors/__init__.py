"""The loop detectors. A loop is repetition without progress; `docs/loops.md` is their manual.

A message passes four stages. `features` reads it. `chat` or `tools` judges whether it is progress, and names why.
Each of the `rules` then weighs it by itself, and `verdict` gives the gravest suspicion with its evidence.

They judge what `state` remembers, with kernels from `native`, and import no handler.
"""

from outrider_core.detectors.tools import awaited_tool
from outrider_core.detectors.types import Excerpt, Finding, Utterance
from outrider_core.detectors.verdict import judge, observe_board

__all__ = ["Excerpt", "Finding", "Utterance", "awaited_tool", "judge", "observe_board"]
