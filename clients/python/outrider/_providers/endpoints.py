"""The endpoints that are metered, by their paths below the provider's base URL and version."""

from collections.abc import Callable, Mapping

from outrider._providers.chat import Chat, Completion
from outrider._providers.exchange import Exchange, Json
from outrider._providers.messages import Messages
from outrider._providers.responses import Compaction, Response

ENDPOINTS: Mapping[str, Callable[[Json], Exchange]] = {
    "chat/completions": Chat,
    "completions": Completion,
    "responses": Response,
    "responses/compact": Compaction,
    "messages": Messages,
}
