from collections.abc import Iterable
from enum import IntEnum
from typing import final

class Cue(IntEnum):
    FILLER = 1
    COURTESY = 2
    OBJECTION = 4
    APPROVAL = 8
    FAILURE = 16
    SUCCESS = 32
    NOT_FOUND = 64
    EXHAUSTED = 128
    THROTTLED = 256
    PAUSE = 512
    FAREWELL = 1024
    DRAW = 8192
    COUNTER = 16384
    COUNTED = 32768
    RETRY_KEY = 65536
    POSITION = 131072
    RECEIPT = 262144
    DURATION = 524288

@final
class Wording:
    @property
    def text(self) -> bytes: ...
    @property
    def terms(self) -> bytes: ...
    @property
    def cues(self) -> int: ...
    @property
    def opening_cues(self) -> int: ...
    @property
    def figures(self) -> int: ...
    @property
    def substance(self) -> int: ...
    @property
    def length(self) -> int: ...
    @property
    def words(self) -> int: ...
    @property
    def courtesies(self) -> int: ...
    @property
    def sketch(self) -> bytes: ...

@final
class Lexicon:
    def __new__(cls, phrases: Iterable[tuple[bytes, int]]) -> Lexicon: ...
    def read(self, normalised: bytes, cut: int) -> Wording: ...

def difference(first: bytes, second: bytes) -> tuple[int, int]: ...
