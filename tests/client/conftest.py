"""One suite for both clients: the async one is driven through a blocking face."""

import asyncio
import inspect
import threading

import pytest

from outrider import AsyncClient, Client


class Blocking:
    """Runs an async object's methods on a loop in another thread."""

    def __init__(self, target, loop):
        self._target, self._loop = target, loop

    def _wrap(self, value):
        return Blocking(value, self._loop) if type(value).__name__.lower().startswith("async") else value

    def __getattr__(self, name):
        member = getattr(self._target, name)
        if not inspect.isroutine(member):
            return self._wrap(member)

        async def call(arguments, options):
            result = member(*arguments, **options)
            return await result if inspect.isawaitable(result) else result

        return lambda *a, **k: self._wrap(asyncio.run_coroutine_threadsafe(call(a, k), self._loop).result())

    def __enter__(self):
        return self.__aenter__()

    def __exit__(self, *failure):
        return self.__aexit__(*failure)

    def __iter__(self):
        return self

    def __next__(self):
        try:
            return self.__anext__()
        except StopAsyncIteration:
            raise StopIteration from None


@pytest.fixture(params=["sync", "async"])
def new_client(request):
    """Takes the arguments of `Client`, or with `over` those of `Client._over`, and closes what it made."""
    loop, made = asyncio.new_event_loop(), []
    thread = threading.Thread(target=loop.run_forever)
    thread.start()

    def make(*arguments, over=False, **options):
        kind = Client if request.param == "sync" else AsyncClient
        client = (kind._over if over else kind)(*arguments, **options)
        made.append(client if kind is Client else Blocking(client, loop))
        return made[-1]

    yield make
    for client in made:
        client.close()
    asyncio.run_coroutine_threadsafe(loop.shutdown_asyncgens(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.fixture
def client(new_client, shared_sidecar, space):
    return new_client(shared_sidecar.address, space)
