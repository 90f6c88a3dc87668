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
    REFUSAL = 2048
    THANKS_FOR = 4096
    COUNTER = 8192
    COUNTED = 16384
    RETRY_KEY = 32768
    POSITION = 65536
    RECEIPT = 131072
    DURATION = 262144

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
