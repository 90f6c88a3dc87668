"""What all events share."""

import msgspec

RECORD_OVERHEAD = 320

# A label's name and value. The pair of empty strings stands for the whole space.
Label = tuple[str, str]


class Event(msgspec.Struct, array_like=True, frozen=True, gc=False):
    def weight(self) -> int:
        """Roughly the bytes that keeping this record costs."""
        return RECORD_OVERHEAD
