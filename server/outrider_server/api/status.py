"""The calls that span spaces: who serves which, what needs attention, and what was spent."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import TYPE_CHECKING

from outrider.v1.cluster_pb2 import (
    Concern,
    GetStatusRequest,
    GetStatusResponse,
    GetUsageRequest,
    GetUsageResponse,
    Sidecar,
)
from outrider_core.patterns import matches
from outrider_server.api import usage
from outrider_server.api.auth import Grant, Role
from outrider_server.api.permits import permit_for
from outrider_server.errors import Unavailable
from outrider_server.runtime.spaces import Spaces

if TYPE_CHECKING:
    from outrider_server.stores.postgres.roster import Roster

# Asks every other sidecar for one of `LOCAL_ANSWERS`. It gives each one's address, and its answer or else None.
AskPeers = Callable[[str], Awaitable[dict[str, bytes | None]]]

ROLES_ACROSS_SPACES = (Role.monitor, Role.supervisor)
MOST_CONCERNS = 2_000
_GRAVEST_FIRST = (
    "unreachable",
    "escalation",
    "approval",
    "no_worker",
    "quota",
    "budget",
    "long_wait",
    "pause",
    "dead_letters",
)
PAGE_SPACES = 1_000
TAKEOVER_SECONDS = 8.0
ALONE = "alone"


async def _own_concerns(spaces: Spaces) -> bytes:
    return GetStatusResponse(concerns=_gravest(spaces.concerns())).SerializeToString()


async def _report_usage(spaces: Spaces) -> bytes:
    """Brings the rollup up to date with all that this sidecar has acknowledged."""
    await spaces.loaded()
    for runner in list(spaces.awake.values()):
        with contextlib.suppress(Unavailable):  # whoever loads it next will report it
            if runner.space.world.unreported or runner.committer.is_busy:
                runner.run(runner.space.report_usage)
                await runner.committer.until_stored()
    return b""


LOCAL_ANSWERS = {"concerns": _own_concerns, "report_usage": _report_usage}


def _gravest(concerns: list[Concern]) -> list[Concern]:
    order = {kind: place for place, kind in enumerate(_GRAVEST_FIRST)}
    return sorted(concerns, key=lambda it: (order.get(it.kind, len(order)), it.space, it.count > 0))


def _require_role(grant: Grant | None, method: str) -> None:
    if grant and grant.role not in ROLES_ACROSS_SPACES:
        raise permit_for(grant).may_not(f"call {method}, which needs the role monitor or supervisor")


class Status:
    def __init__(self, spaces: Spaces, roster: "Roster | None", ask_peers: AskPeers | None = None) -> None:
        self._ask_peers = ask_peers
        self.address = ""
        self._spaces, self._roster = spaces, roster
        self._started_at = time.time()

    async def get(self, request: GetStatusRequest, grant: Grant | None) -> GetStatusResponse:
        _require_role(grant, "GetStatus")
        response = GetStatusResponse(
            answered_by=self._roster.me.id if self._roster else ALONE, currency=self._spaces.settings.currency
        )
        if self._roster:
            response.sidecars.extend(Sidecar(**row) for row in await self._roster.sidecars())
        else:
            response.sidecars.add(
                id=ALONE, address=self.address, version=version("outrider"), started_at=self._started_at, alive=True
            )
        after = request.after_space
        while not response.more and (page := await self._ownership(after)):
            for after, owner in page:
                if not grant or matches(after, grant.spaces):
                    response.spaces.add(name=after, owner=owner)
            response.more = len(page) == PAGE_SPACES and bool(response.spaces)
        if request.with_concerns:
            shown = (it for it in await self._concerns() if not (grant and it.space) or matches(it.space, grant.spaces))
            for concern in list(shown)[:MOST_CONCERNS]:
                response.concerns.append(_without_content(concern) if grant and grant.role is Role.monitor else concern)
        return response

    async def _concerns(self) -> list[Concern]:
        found = []
        if count := await self._count_unserved():
            message = f"{count:,} spaces are between owners, so nothing is known of them"
            found.append(Concern(kind="unreachable", message=message))
        for address, answer in (await self._ask_all("concerns")).items():
            if answer is None:
                message = f"the sidecar at {address} gave no answer, so nothing is known of its spaces"
                found.append(Concern(kind="unreachable", subject=address, message=message))
            else:
                found += GetStatusResponse.FromString(answer).concerns
        return _gravest(found)

    async def _count_unserved(self) -> int:
        return await self._roster.count_unserved() if self._roster else 0

    async def _ask_all(self, question: str) -> dict[str, bytes | None]:
        peers = asyncio.ensure_future(self._ask_peers(question)) if self._ask_peers else None
        own = await LOCAL_ANSWERS[question](self._spaces)
        return {self.address: own, **(await peers if peers else {})}

    async def usage(self, request: GetUsageRequest, grant: Grant | None) -> GetUsageResponse:
        _require_role(grant, "GetUsage")
        plan = usage.Plan(request, grant.spaces if grant else ("*",))
        # A space that has lost its owner reports its last moments of spending when another sidecar has loaded it.
        deadline = time.monotonic() + TAKEOVER_SECONDS
        while time.monotonic() < deadline and (
            await self._count_unserved() or None in (await self._ask_all("report_usage")).values()
        ):
            await asyncio.sleep(0.1)
        return await plan.answer(self._spaces.store, self._spaces.settings.currency)

    async def _ownership(self, after: str) -> list[tuple[str, str]]:
        """A space exists once it has been written to, and `default` always does."""
        if self._roster:
            found = dict(await self._roster.ownership(after, PAGE_SPACES))
        else:
            found = dict.fromkeys(self._spaces.stored(), ALONE)
        found.setdefault("default", "" if self._roster else ALONE)
        return sorted(item for item in found.items() if item[0] > after)[:PAGE_SPACES]


def _without_content(concern: Concern) -> Concern:
    """A monitor may read no task, and an escalation's sentence can quote one."""
    if concern.kind in ("escalation", "approval") and not concern.count:
        concern.message = "it awaits a decision"
    return concern
