"""Whether a request that failed may have been billed. It knows errors by their shape, and imports no SDK."""

import re
from collections.abc import Iterator

from outrider._providers.endpoints import is_unbilled

# Parts of the names of errors that are raised before a request has left.
_UNSENT = re.compile(
    "ConnectError|Connect(ion)?Timeout|ConnectionRefused|Connector|PoolTimeout|ProxyError|gaierror"
    "|UnsupportedProtocol|LocalProtocolError|Credential|ParamValidation"
)


def may_have_been_billed(error: BaseException, handled: BaseException | None = None) -> bool:
    """`handled` is what the caller was handling when it made the request. Python chains that to `error` too."""
    for cause in _chain(error, handled):
        if status := _status_of(cause):
            return not is_unbilled(status)
        if _UNSENT.search(type(cause).__name__):
            return False
    return True


def _chain(error: BaseException | None, end: BaseException | None) -> Iterator[BaseException]:
    for _ in range(10):
        if error is None or error is end:
            return
        yield error
        error = error.__cause__ or error.__context__


def _status_of(error: BaseException) -> int | None:
    response = getattr(error, "response", None)
    from_aws = response.get("ResponseMetadata", {}).get("HTTPStatusCode") if isinstance(response, dict) else None
    found = (
        getattr(error, "status_code", None),
        getattr(response, "status_code", None),
        from_aws,
        getattr(error, "code", None),
    )
    return next((status for status in found if isinstance(status, int) and 100 <= status < 600), None)
