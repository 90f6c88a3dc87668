"""Tells a person of an escalation, or of a budget that is nearly spent.

The space records which are still untold, so a restart sends those again.
"""

import asyncio
import hashlib
import heapq
import hmac
import html
import json
import logging
import os
import time
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import quote

from google.protobuf.json_format import MessageToDict

from outrider.v1.escalations_pb2 import Escalation
from outrider.v1.tasks_pb2 import PeriodBudget
from outrider_core.rules.shared.outcomes import reason_name
from outrider_core.settings import Link
from outrider_core.state.events import Alert
from outrider_server.errors import StoreError, Unavailable
from outrider_server.runtime.runner import SpaceRunner
from outrider_server.runtime.spaces import Spaces
from outrider_server.text import printable

if TYPE_CHECKING:
    import httpx

log = logging.getLogger(__name__)

POLL_SECONDS = 0.1
TIMEOUT_SECONDS = 10.0
FIRST_RETRY_SECONDS = 0.5
LONGEST_RETRY_SECONDS = 60.0
# A bad rule can suspend thousands of tasks at once.
AT_ONCE = 8

# A space, a task, its escalation's id, and the place of the link in the chain. An alert has only a space and an id.
Notice = tuple[str, str, int, int]


class Webhooks:
    def __init__(self, spaces: Spaces) -> None:
        self.console_url: str | None = None
        self._spaces = spaces
        self._sending: set[Notice] = set()
        self._retries: dict[Notice, tuple[float, float]] = {}  # when to try next, and the delay that led there

    async def run(self) -> None:
        for name in ("httpx", "httpcore"):  # they would log the address, which is often a secret
            logging.getLogger(name).setLevel(logging.WARNING)
        async with asyncio.TaskGroup() as group:
            while True:
                await asyncio.sleep(POLL_SECONDS)
                untold = {
                    (name, *notice): runner
                    for name, runner in self._spaces.awake.items()
                    for notice in (*runner.space.unannounced(), *(("", id, 0) for id in runner.space.world.alerts))
                }
                self._retries = {notice: retry for notice, retry in self._retries.items() if notice in untold}
                now = time.monotonic()
                due = [notice for notice in untold if notice not in self._sending and self._due_at(notice) <= now]
                # Longest due first, so that retries to a dead address cannot keep newer notices waiting for ever.
                for notice in heapq.nsmallest(AT_ONCE - len(self._sending), due, key=self._due_at):
                    self._sending.add(notice)
                    group.create_task(self._send(untold[notice], notice))

    def _due_at(self, notice: Notice) -> float:
        return self._retries[notice][0] if notice in self._retries else 0.0

    async def _send(self, runner: SpaceRunner, notice: Notice) -> None:
        space, task, id, link_index = notice
        delivery = f"{quote(space, safe='')}/{id}/{link_index}"
        try:
            if task:
                found = runner.space.announcement(task, id, link_index)
                link, body = (found[1], _body(space, delivery, found[0], self.console_url)) if found else (None, b"")
                mark_sent = partial(runner.space.announced, task, id, link_index)
            else:
                link = next((it for it in self._spaces.settings.escalation.chain if it.webhook), None)
                alert, mark_sent = runner.space.world.alerts.get(id), partial(runner.space.alert_sent, id)
                body = _alert_body(space, delivery, alert, self.console_url) if alert else b""
            if not body:
                return
            await runner.committer.until_committed()  # nothing leaves before it is stored
            if link and (failure := await _post(link, delivery, body)):
                delay = min(2 * self._retries.get(notice, (0, FIRST_RETRY_SECONDS / 2))[1], LONGEST_RETRY_SECONDS)
                self._retries[notice] = (time.monotonic() + delay, delay)
                about = f"task {task!r}" if task else f"a budget of space {space!r}"
                log.warning("the webhook for %s failed (%s); trying again in %g s", about, failure, delay)
            else:
                runner.run(mark_sent)
        except (Unavailable, StoreError):
            pass  # whoever loads the space next finds it still untold
        finally:
            self._sending.discard(notice)


async def _post(link: Link, delivery: str, body: bytes) -> str | None:
    """Returns what went wrong, if anything."""
    sent_at = str(int(time.time()))
    headers = {"Content-Type": "application/json", "Outrider-Delivery": delivery, "Outrider-Timestamp": sent_at}
    if link.secret_env:
        secret = os.fsencode(os.environ[link.secret_env])
        headers["Outrider-Signature"] = (
            "sha256=" + hmac.new(secret, f"{sent_at}.".encode() + body, hashlib.sha256).hexdigest()
        )
    try:
        client = await asyncio.to_thread(_new_client)
        async with (
            asyncio.timeout(TIMEOUT_SECONDS),
            client,
            client.stream("POST", link.webhook or "", content=body, headers=headers) as response,
        ):
            return None if response.is_success else f"HTTP {response.status_code}"
    except Exception as error:  # a bad proxy setting, say, must not end the sidecar
        return type(error).__name__  # its message may hold the address


def _new_client() -> "httpx.AsyncClient":
    """Importing httpx and reading the certificate store are too slow for the loop, and most sidecars need neither."""
    import httpx

    return httpx.AsyncClient(follow_redirects=False, timeout=None)


def _body(space: str, delivery: str, escalation: Escalation, console_url: str | None) -> bytes:
    reason = reason_name(escalation.cause.reason)
    deadline = f" Decide within {escalation.expires_in:.0f} s." if escalation.HasField("expires_in") else ""
    task, message = f"task {escalation.task} in space {space}", escalation.cause.message[:1000]
    if escalation.choices:
        text = f"Outrider needs an approval for {task}: {message} Choose {' or '.join(escalation.choices)}.{deadline}"
    else:
        text = f"Outrider suspended {task} ({reason}): {message.rstrip('.')}.{deadline}"
    place = f"{quote(space, safe='')}/escalations/{quote(escalation.task, safe='')}/{escalation.id}"
    url = console_url and f"{console_url}/#/{place}"
    body = {
        "text": f"{_inert(text)} See: {url or 'outrider escalations'}",
        "mrkdwn": False,
        "unfurl_links": False,
        "delivery": delivery,
        "space": space,
        "task": escalation.task,
        "reason": reason,
        "url": url,
        "escalation": MessageToDict(escalation, preserving_proto_field_name=True),
    }
    return json.dumps(body).encode()


def _alert_body(space: str, delivery: str, alert: Alert, console_url: str | None) -> bytes:
    budget = PeriodBudget.FromString(alert.budget)
    text = f"A budget in space {space} has reached {alert.percent}%: {alert.message}."
    url = console_url and f"{console_url}/#/overview"
    body = {
        "text": f"{_inert(text)} See: {url or 'outrider overview'}",
        "mrkdwn": False,
        "unfurl_links": False,
        "delivery": delivery,
        "space": space,
        "reason": "label_budget" if budget.label else "space_budget",
        "url": url,
        "percent": alert.percent,
        "budget": MessageToDict(budget, preserving_proto_field_name=True),
    }
    return json.dumps(body).encode()


def _inert(text: str) -> str:
    """What users wrote can neither mention anyone nor disguise a link, in Slack's markup or in Markdown."""
    return html.escape(printable(text), quote=False).replace("@", "@\u200b").replace("](", "]\u200b(")
