"""The loop detectors. A loop is repetition without progress; `docs/loops.md` explains each rule.

They judge what `state` remembers, with kernels from `native`, and import no rule.
"""

from outrider_core.detectors.board import observe_board
from outrider_core.detectors.judgement import judge
from outrider_core.detectors.types import Excerpt, Finding, Utterance

__all__ = ["Excerpt", "Finding", "Utterance", "judge", "observe_board"]
