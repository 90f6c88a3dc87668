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
    COUNTER = 1024
    COUNTED = 2048
    RETRY_KEY = 4096
    POSITION = 8192
    RECEIPT = 16384
    DURATION = 32768

@final
class Wording:
    @property
    def text(self) -> bytes: ...
    @property
    def cues(self) -> int: ...
    @property
    def opening_cues(self) -> int: ...
    @property
    def figures(self) -> int: ...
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
