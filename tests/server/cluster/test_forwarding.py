"""Whichever sidecar an agent calls, it is in one world."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from outrider import AccessDenied, AsyncClient, BudgetExceeded, Client, Conflict, Deadlock, InvalidCall
from outrider.v1.locks_pb2 import AcquireLockRequest
from outrider.v1.locks_pb2_grpc import LockServiceStub
from outrider_server.cluster import hop
from outrider_server.process import SidecarProcess
from tests.server.api.team import CONFIG, TOKENS, secret
from tests.support import eventually, run_cli, self_signed


@pytest.fixture(scope="module")
def pair(postgres):
    database = postgres.new_database()
    with SidecarProcess(database) as first, SidecarProcess(database) as second:
        yield first, second


@pytest.fixture
def clients(pair, space):
    """One that calls the space's owner, and one whose calls are forwarded."""
    with Client(pair[0].address, space) as near, Client(pair[1].address, space) as far:
        near.board.put("claimed", True)
        yield near, far


def test_of_twenty_reservations_through_two_sidecars_exactly_those_that_fit_succeed(clients):
    task = clients[0].open_task(max_tokens=1_000)
    together = threading.Barrier(20)

    def reserve(number):
        agent = clients[number % 2].task(task.id).agent(f"caller-{number}")
        together.wait()
        try:
            return agent.reserve(tokens=300)
        except BudgetExceeded:
            return None

    with ThreadPoolExecutor(20) as pool:
        assert len(list(filter(None, pool.map(reserve, range(20))))) == 3
    for client in clients:
        status = client.task(task.id).status()
        assert (status.tokens_spent, status.held.tokens) == (0, 900)


def test_a_deadlock_between_agents_on_different_sidecars_is_named(clients):
    task = clients[0].open_task()
    coder, qa = task.agent("coder"), clients[1].task(task.id).agent("qa")

    def take_both():
        with qa.lock("y"), qa.lock("x", wait=30) as lock:
            return lock.token

    with ThreadPoolExecutor(1) as pool:
        with coder.lock("x"):
            waiting = pool.submit(take_both)
            eventually(lambda: any(lease.waiters for lease in task.board.locks()))
            with pytest.raises(Deadlock, match=r"'coder'.*'qa'") as refused, coder.lock("y", wait=30):
                pass
        assert waiting.result()
    assert {(wait.agent, wait.target) for wait in refused.value.cycle} == {("coder", "y"), ("qa", "x")}


async def test_streams_and_watches_are_forwarded(pair, clients, space):
    async with AsyncClient(pair[1].address, space) as far:
        entry = await far.board.put("k", 1)
        clients[0].board.put("k", 2, if_version=entry.version)
        assert [change.value async for change in far.board.watch("k", after_revision=0, wait=0.1)] == [1, 2]


def test_refusals_errors_and_large_values_cross_the_hop_unchanged(clients):
    near, far = clients
    far.board.put("large", value := bytes(2 * 1024 * 1024))
    assert near.board.get("large").value == far.board.get("large").value == value
    with pytest.raises(Conflict):
        far.board.put("claimed", False)
    with pytest.raises(InvalidCall, match="the space has only reached"):
        next(far.board.watch(after_revision=2**52))


def test_a_wait_that_its_caller_gives_up_ends_on_the_owner(pair, clients, space):
    task = clients[0].open_task()
    with task.agent("holder").lock("x"), grpc.insecure_channel(pair[1].address) as channel:
        request = AcquireLockRequest(space=space, task=task.id, key="x", agent="b", handle="b", wait_seconds=60)
        waiting = LockServiceStub(channel).AcquireLock.future(request)
        eventually(lambda: task.board.locks()[0].waiters)
        waiting.cancel()
        eventually(lambda: not task.board.locks()[0].waiters)


def test_status_lists_the_sidecars_and_who_owns_each_space(pair, clients, space):
    status = json.loads(run_cli("status", "--address", pair[1].address, "--json").stdout)
    ids = {sidecar["address"]: sidecar["id"] for sidecar in status["sidecars"] if sidecar["alive"]}
    assert ids.keys() == {sidecar.address for sidecar in pair}
    assert status["answered_by"] == ids[pair[1].address]
    assert {"name": space, "owner": ids[pair[0].address]} in status["spaces"]
    rows = [line.split() for line in run_cli("status", "--address", pair[1].address).stdout.splitlines()]
    assert [space, pair[0].address] in rows


@pytest.mark.parametrize("metadata", [(), ((hop.CREDENTIAL_HEADER, hop.credential("a guess", "anyone")),)])
def test_only_a_peer_may_forward(pair, metadata):
    with grpc.insecure_channel(pair[0].address) as channel, pytest.raises(grpc.RpcError) as refused:
        channel.unary_unary(f"/{hop.SERVICE}/{hop.METHOD}")(hop.encode(hop.Forwarded(hop.PING, b"", None)), 5, metadata)
    assert refused.value.code() == grpc.StatusCode.UNAUTHENTICATED


def test_a_token_keeps_its_limits_across_a_hop_over_mutual_tls(join, tmp_path):
    cert, key = self_signed(tmp_path, "sidecar")
    (tmp_path / "tokens.yaml").write_text(TOKENS)
    flags = ["--tokens", tmp_path / "tokens.yaml", "--tls-cert", cert, "--tls-key", key, "--tls-client-ca", cert]
    owner, other = (join(CONFIG, flags=flags, env={"BOSS_TOKEN": secret("boss")}) for _ in range(2))
    tls = {"tls_ca": cert, "client_cert": cert, "client_key": key}
    with Client(owner.address, "team-a", token=secret("boss"), **tls) as boss:
        task = boss.open_task()
    with Client(other.address, "team-a", token=secret("coder"), **tls) as coder:
        assert coder.task(task.id).agent("coder").board.put("k", 1).version
        with pytest.raises(AccessDenied, match="may not open a root task"):  # which only the owner can judge
            coder.open_task()
