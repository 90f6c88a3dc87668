"""The sizes of conversations that a provider stores. A call that continues one is billed for input that it never sends.

They belong to the space, since a conversation often outlives a task.
"""

from xxhash import xxh3_64_intdigest

from outrider_core.rules.shared import Call
from outrider_core.state.events import StoredContext

KEPT = 10_000
# What a provider may put round a reply when it becomes input.
FRAMING_TOKENS = 32


def size_of(call: Call, name: str) -> int:
    """The tokens in a stored conversation, or 0 if no settlement has named it."""
    context = call.world.contexts.get(xxh3_64_intdigest(name.encode()))
    return context.tokens if context else 0


def remember(call: Call, name: str, tokens: int) -> None:
    keep = max(len(call.world.contexts), 1) if call.is_crowded() else KEPT
    call.emit(StoredContext(xxh3_64_intdigest(name.encode()), tokens + FRAMING_TOKENS, keep))
