"""The proxy's own answers, in the shape of the provider's errors, and with a status that the caller heeds."""

from aiohttp import web

from outrider.errors import AccessDenied, InvalidCall, OutriderError, Refused

# No one status stops every program. These retry a 403, and each of them stops at the status here.
_STOP_STATUSES = {"codex": 400, "aider": 400, "claude-code": 429}
_ANTHROPIC_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
}
# These refusals end without anyone acting, so the caller should try again.
_PASSING = ("held", "rate_limit", "fan_out_limit")
_RETRY_SECONDS = "5"


class Rejection(Exception):
    def __init__(self, status: int, code: str, message: str, *, is_stop: bool = False) -> None:
        super().__init__(message)
        self.status, self.code, self.is_stop = status, code, is_stop


def rejection_of(error: OutriderError) -> Rejection:
    if isinstance(error, Refused):
        is_stop = error.reason not in _PASSING
        return Rejection(403 if is_stop else 429, error.reason, str(error), is_stop=is_stop)
    if isinstance(error, AccessDenied):
        return Rejection(403, "forbidden", str(error))
    if isinstance(error, InvalidCall):
        return Rejection(400, "invalid", str(error))
    return Rejection(503, "unavailable", str(error))


def response_for(rejection: Rejection, provider: str, program: str) -> web.Response:
    status = _STOP_STATUSES.get(program, rejection.status) if rejection.is_stop else rejection.status
    opening = f"Stopped by Outrider ({rejection.code})" if rejection.is_stop else "Outrider"
    message, may_pass = f"{opening}: {rejection}", rejection.status == 429 or rejection.status >= 500
    kind = "api_error" if status >= 500 else "invalid_request_error"
    if provider == "anthropic":
        kind = "billing_error" if status == 429 and rejection.is_stop else _ANTHROPIC_TYPES.get(status, kind)
        body = {"type": "error", "error": {"type": kind, "message": message}}
    else:
        body = {"error": {"message": message, "type": kind, "param": None, "code": rejection.code}}
    headers = {"x-should-retry": str(may_pass).lower(), "Outrider-Reason": rejection.code}
    return web.json_response(
        body, status=status, headers=headers | ({"Retry-After": _RETRY_SECONDS} if status == 429 and may_pass else {})
    )
