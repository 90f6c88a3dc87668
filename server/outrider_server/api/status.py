"""Who serves which space. It is the one call that belongs to no space."""

import time
from importlib.metadata import version
from typing import TYPE_CHECKING

from outrider.v1.cluster_pb2 import GetStatusRequest, GetStatusResponse, Sidecar
from outrider_server.api.auth import Grant, Role
from outrider_server.api.permits import matches, permit_for
from outrider_server.runtime.spaces import Spaces

if TYPE_CHECKING:
    from outrider_server.stores.postgres.roster import Roster

PAGE_SPACES = 1_000
ALONE = "alone"


class Status:
    def __init__(self, spaces: Spaces, roster: "Roster | None") -> None:
        self.address = ""
        self._spaces, self._roster = spaces, roster
        self._started_at = time.time()

    async def get(self, request: GetStatusRequest, grant: Grant | None) -> GetStatusResponse:
        if grant and grant.role not in (Role.monitor, Role.supervisor):
            raise permit_for(grant).may_not("call GetStatus, which needs the role monitor or supervisor")
        response = GetStatusResponse(answered_by=self._roster.me.id if self._roster else ALONE)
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
        return response

    async def _ownership(self, after: str) -> list[tuple[str, str]]:
        if self._roster:
            return await self._roster.ownership(after, PAGE_SPACES)
        return [(name, ALONE) for name in sorted(self._spaces.held()) if name > after][:PAGE_SPACES]
