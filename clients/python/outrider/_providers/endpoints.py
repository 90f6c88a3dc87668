"""The endpoints that are metered, known by the ends of their paths."""

import re

from outrider._providers.chat import Chat, Completion, Embedding
from outrider._providers.exchange import Exchange
from outrider._providers.messages import Messages
from outrider._providers.responses import Compaction, Response

ENDPOINTS: dict[str, type[Exchange]] = {
    "chat/completions": Chat,
    "completions": Completion,
    "embeddings": Embedding,
    "responses": Response,
    "responses/compact": Compaction,
    "messages": Messages,
}
_ENDING = re.compile(rf"(?:^|/)({'|'.join(ENDPOINTS)})/?$")
_ANTHROPIC_ON_A_CLOUD = re.compile(
    r"anthropic.*(?:/invoke|/invoke-with-response-stream|(?<!count-tokens):(?:streamR|r)awPredict)$"
)
# A provider that answers with one of these gave up waiting, and its model may have run on.
_TIMEOUTS = (408, 504, 524)


def endpoint_at(path: str) -> type[Exchange] | None:
    # A thread of the Assistants API has `messages` too, which are no model call.
    if (found := _ENDING.search(path)) and "/threads/" not in path:
        return ENDPOINTS[found[1]]
    return Messages if _ANTHROPIC_ON_A_CLOUD.search(path) else None


def is_unbilled(status: int) -> bool:
    return status >= 300 and status not in _TIMEOUTS
