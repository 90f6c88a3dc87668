import uuid

import pytest

from outrider import Client
from outrider_server.process import SidecarProcess
from tests.adapters.provider import Provider
from tests.server.proxy.callers import Caller, free_address

pytest.register_assert_rewrite("tests.adapters.billing")


@pytest.fixture(scope="session")
def upstream():
    with Provider() as provider:
        yield provider
        provider.shutdown()


@pytest.fixture(autouse=True)
def provider(upstream):
    upstream.reset()
    return upstream


def flags_for(address, provider):
    return ["--proxy", address, f"--upstream=openai={provider.url}/v1", f"--upstream=anthropic={provider.url}"]


@pytest.fixture(scope="session")
def proxy(tmp_path_factory, upstream):
    from tests.adapters.billing import PRICES  # after its assertions are registered

    config, address = tmp_path_factory.mktemp("proxy") / "outrider.yaml", free_address()
    config.write_text("profiles: {observed: {mode: shadow}}" + PRICES)
    with SidecarProcess(config.with_suffix(".db"), config, flags=flags_for(address, upstream)) as process:
        process.url = f"http://{address}"
        yield process


@pytest.fixture
def own(connect, provider, tmp_path):
    """own(config_text, *flags) gives a client of a new sidecar. Its `url` is the proxy's, and its `log` a path."""

    def start(config="", *flags, **options):
        address, log = free_address(), tmp_path / "sidecar.log"
        client = connect(config, flags=[*flags_for(address, provider), *flags], log=log.open("ab"), **options)
        client.url, client.log = f"http://{address}", log
        return client

    return start


@pytest.fixture
def sidecar(proxy, space):
    with Client(proxy.address, space) as client:
        yield client


@pytest.fixture
def task(sidecar):
    return sidecar.open_task(uuid.uuid4().hex, profile="proxy")


@pytest.fixture
def caller(proxy, space):
    """caller(task, api, ...) is in the test's own space. With None for the task, its address names none."""

    def make(task, api="chat", headers=None, **options):
        base = f"{proxy.url}/t/{task}" if task else proxy.url
        return Caller(base, api, headers={"Outrider-Space": space, **(headers or {})}, **options)

    return make
