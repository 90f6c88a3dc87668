"""The same work, written for each store as its users would write it.

Each method makes one agent, and returns that agent's step: a coroutine function that does the work once and fails
unless it succeeded. Every contender turns the same Python value into JSON on every write, with the same encoder.
"""

import asyncio
import functools
import itertools
import random
import string
import uuid

import asyncpg

from outrider import AsyncClient, Client
from outrider._wire import to_json
from outrider.models import Put

VALUE = {"state": "reviewing", "owner": "agent-000", "attempt": 1, "note": "x" * 37}
PLENTY = 10**15
assert len(to_json(VALUE)) == 100

CAS = """
local version = tonumber(redis.call('HGET', KEYS[1], 'version') or '0')
if version ~= tonumber(ARGV[1]) then return -1 end
redis.call('HSET', KEYS[1], 'version', version + 1, 'value', ARGV[2], 'writer', ARGV[3])
return version + 1
"""
RESERVE = """
local budget = redis.call('HMGET', KEYS[1], 'limit', 'spent', 'held')
if budget[2] + budget[3] + ARGV[2] > tonumber(budget[1]) then return -1 end
redis.call('HINCRBY', KEYS[1], 'held', ARGV[2])
redis.call('HSET', KEYS[2], ARGV[1], ARGV[2])
return 1
"""
SETTLE = """
local held = redis.call('HGET', KEYS[2], ARGV[1])
if not held then return -1 end
redis.call('HDEL', KEYS[2], ARGV[1])
redis.call('HINCRBY', KEYS[1], 'held', -held)
redis.call('HINCRBY', KEYS[1], 'spent', ARGV[2])
return 1
"""
# The same as Outrider's under a label budget: a price by input and output, and two budgets with holds.
RESERVE_PRICED = """
local rates = redis.call('HMGET', KEYS[4], 'input', 'output')
local tokens, cost = ARGV[2] + ARGV[3], math.ceil(ARGV[2] * rates[1] + ARGV[3] * rates[2])
local task = redis.call('HMGET', KEYS[1], 'limit', 'spent', 'held')
local label = redis.call('HMGET', KEYS[3], 'limit', 'spent', 'held')
if task[2] + task[3] + tokens > tonumber(task[1]) or label[2] + label[3] + cost > tonumber(label[1]) then return -1 end
redis.call('HINCRBY', KEYS[1], 'held', tokens)
redis.call('HINCRBY', KEYS[3], 'held', cost)
redis.call('HSET', KEYS[2], ARGV[1], tokens .. ' ' .. cost)
return 1
"""
SETTLE_PRICED = """
local held = redis.call('HGET', KEYS[2], ARGV[1])
if not held then return -1 end
local tokens, cost = string.match(held, '(%d+) (%d+)')
local rates = redis.call('HMGET', KEYS[4], 'input', 'output')
redis.call('HDEL', KEYS[2], ARGV[1])
redis.call('HINCRBY', KEYS[1], 'held', -tokens)
redis.call('HINCRBY', KEYS[3], 'held', -cost)
redis.call('HINCRBY', KEYS[1], 'spent', ARGV[2] + ARGV[3])
redis.call('HINCRBY', KEYS[3], 'spent', math.ceil(ARGV[2] * rates[1] + ARGV[3] * rates[2]))
return 1
"""
SCRIPTS = (CAS, RESERVE, SETTLE, RESERVE_PRICED, SETTLE_PRICED)
CONFIG = f"""
prices: {{my-model: {{input: 2.5, output: 10}}}}
label_budgets: {{customer: {{"*": {{per: month, max_cost_micros: {PLENTY}}}}}}}
limits: {{space_bytes: 2GiB}}  # nobody reads the mail that is sent
"""


def fresh_name():
    return uuid.uuid4().hex[:12]


@functools.cache
def _paragraphs():
    rng = random.Random(0)
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 9))) for _ in range(5_000)]
    return [" ".join(rng.choices(words, k=250)) for _ in range(2_000)]


def prose():
    """Messages of 1 KiB, made beforehand so that making them is not measured."""
    for number, paragraph in enumerate(itertools.cycle(_paragraphs())):
        yield f"Item {number}: {paragraph}"[:1024]


class Outrider:
    name = "Outrider"

    async def open(self, address, space=None):
        self.client = AsyncClient(address, space or fresh_name())
        self.task = await self.client.open_task(max_tokens=PLENTY)
        self.close = self.client.close

    async def compare_and_set(self):
        board, key, version = self.task.agent(fresh_name()).board, fresh_name(), 0

        async def step():
            nonlocal version
            version = (await board.put(key, VALUE, if_version=version)).version

        return step

    async def reserve_and_settle(self):
        agent = self.task.agent(fresh_name())

        async def step():
            hold = await agent.reserve(tokens=800)
            await hold.settle(tokens=640)

        return step

    async def priced(self):
        agent = (await self.client.open_task("labelled", max_tokens=PLENTY, labels={"customer": "acme"})).agent(
            fresh_name()
        )

        async def step():
            hold = await agent.reserve(input_tokens=600, output_tokens=200, model="my-model")
            assert (await hold.settle(input_tokens=590, output_tokens=50)).cost_micros == 1_975

        return step

    async def send(self):
        """Each agent writes to a teammate in a task of their own, and no two of its messages are alike."""
        task = await self.client.open_task(max_tokens=PLENTY, max_turns=PLENTY)
        agent, texts = task.agent("writer"), prose()

        async def step():
            assert (await agent.send("reader", next(texts))).allowed

        return step

    async def batch(self, size):
        board, versions = self.task.agent(fresh_name()).board, {fresh_name(): 0 for _ in range(size)}

        async def step():
            for entry in await board.put_many([Put(key, VALUE, version) for key, version in versions.items()]):
                versions[entry.key] = entry.version

        return step


class OutriderOverGrpc(Outrider):
    name = "Outrider, gRPC"

    async def open(self, address):
        await super().open(f"ipv4:{address}")


class OutriderBlocking:
    """For one agent, whose step blocks the loop."""

    name = "Outrider, blocking"

    async def open(self, address):
        self.client = Client(address, fresh_name())

    async def close(self):
        self.client.close()

    async def compare_and_set(self):
        board, key, version = self.client.open_task().agent(fresh_name()).board, fresh_name(), 0

        async def step():
            nonlocal version
            version = board.put(key, VALUE, if_version=version).version

        return step


class GuardedUpdate:
    """Straight on PostgreSQL: one prepared statement for each write, on a connection of its own or a shared one."""

    async def open(self, url, connections):
        self.connections = [(await asyncpg.connect(url), asyncio.Lock()) for _ in range(connections)]
        self.turns = itertools.cycle(self.connections)
        await self.connections[0][0].execute(
            "CREATE TABLE IF NOT EXISTS board (key text PRIMARY KEY, version bigint, value text, writer text)"
        )

    async def compare_and_set(self):
        (db, turn), key, writer, version = next(self.turns), fresh_name(), fresh_name(), 0
        await db.execute("INSERT INTO board VALUES ($1, 0)", key)
        statement = "UPDATE board SET version = version + 1, value = $3, writer = $4 WHERE key = $1 AND version = $2"

        async def step():
            nonlocal version
            async with turn:
                assert await db.execute(statement, key, version, to_json(VALUE), writer) == "UPDATE 1"
            version += 1

        return step

    async def close(self):
        for db, _ in self.connections:
            await db.close()


class _Valkey:
    """Scripts are loaded once and called by their hash. Subclasses supply `run_command`, `run` and `run_all`."""

    async def prepare(self, load):
        self.cas, self.reserve, self.settle, *self.priced_scripts = [await load(script) for script in SCRIPTS]
        self.budget, label, rates = [fresh_name(), fresh_name()], fresh_name(), fresh_name()
        self.priced_keys = [*self.budget, label, rates]
        for key in (self.budget[0], label):
            await self.run_command("HSET", key, "limit", str(PLENTY), "spent", "0", "held", "0")
        await self.run_command("HSET", rates, "input", "2.5", "output", "10")

    async def priced(self):
        (reserve, settle), agent, numbers = self.priced_scripts, fresh_name(), itertools.count()

        async def step():
            hold = f"{agent}-{next(numbers)}"
            assert await self.run(reserve, self.priced_keys, [hold, "600", "200"]) > 0
            assert await self.run(settle, self.priced_keys, [hold, "590", "50"]) > 0

        return step

    async def compare_and_set(self):
        keys, agent, version = [fresh_name()], fresh_name(), 0

        async def step():
            nonlocal version
            version = await self.run(self.cas, keys, [str(version), to_json(VALUE), agent])
            assert version > 0

        return step

    async def reserve_and_settle(self):
        agent, numbers = fresh_name(), itertools.count()

        async def step():
            hold = f"{agent}-{next(numbers)}"
            assert await self.run(self.reserve, self.budget, [hold, "800"]) > 0
            assert await self.run(self.settle, self.budget, [hold, "640"]) > 0

        return step

    async def batch(self, size):
        keys, agent, versions = [fresh_name() for _ in range(size)], fresh_name(), [0] * size

        async def step():
            nonlocal versions
            pairs = zip(keys, versions, strict=True)
            versions = await self.run_all([(self.cas, "1", key, str(at), to_json(VALUE), agent) for key, at in pairs])
            assert min(versions) > 0

        return step


class ValkeyGlide(_Valkey):
    name = "Valkey, GLIDE"

    async def open(self, places):
        import glide

        port, _ = places  # it has no way to name a Unix socket
        options = glide.GlideClientConfiguration([glide.NodeAddress("127.0.0.1", port)], request_timeout=30_000)
        self.client, self._batch = await glide.GlideClient.create(options), glide.Batch
        self.close = self.client.close
        await self.prepare(lambda script: self.client.custom_command(["SCRIPT", "LOAD", script]))

    def run_command(self, *words):
        return self.client.custom_command(list(words))

    def run(self, script, keys, arguments):
        return self.client.custom_command(["EVALSHA", script, str(len(keys)), *keys, *arguments])

    def run_all(self, calls):
        batch = self._batch(is_atomic=False)
        for call in calls:
            batch.custom_command(["EVALSHA", *call])
        return self.client.exec(batch, raise_on_error=True)


class ValkeyRedisPy(_Valkey):
    name = "Valkey, redis-py"

    async def open(self, places):
        import hiredis  # noqa: F401  (redis-py uses it if it is there, and it must be)
        import redis.asyncio

        self.client = redis.asyncio.Redis(unix_socket_path=places[1], max_connections=2048)
        self.close = self.client.aclose
        await self.prepare(self.client.script_load)

    def run_command(self, *words):
        return self.client.execute_command(*words)

    def run(self, script, keys, arguments):
        return self.client.evalsha(script, len(keys), *keys, *arguments)

    def run_all(self, calls):
        pipeline = self.client.pipeline(transaction=False)
        for call in calls:
            pipeline.evalsha(*call)
        return pipeline.execute()


class ValkeyBlocking:
    """For one agent, whose step blocks the loop."""

    name = "Valkey, redis-py, blocking"

    async def open(self, places):
        import redis

        self.client = redis.Redis(unix_socket_path=places[1], single_connection_client=True)

    async def close(self):
        self.client.close()

    async def compare_and_set(self):
        script, key, agent, version = self.client.script_load(CAS), fresh_name(), fresh_name(), 0

        async def step():
            nonlocal version
            version = self.client.evalsha(script, 1, key, str(version), to_json(VALUE), agent)
            assert version > 0

        return step


class Etcd:
    name = "etcd"

    async def open(self, port):
        import grpc
        from aetcd import rpc

        # The generated stub alone, which is quicker than any client built on it.
        channel = grpc.aio.insecure_channel(f"127.0.0.1:{port}")
        await channel.channel_ready()
        self.rpc, self.stub, self.close = rpc, rpc.KVStub(channel), channel.close

    async def compare_and_set(self):
        key, revision = fresh_name().encode(), 0

        async def step():
            nonlocal revision
            request = self.rpc.TxnRequest()
            request.compare.add(key=key, target=self.rpc.Compare.MOD, mod_revision=revision)
            put = request.success.add().request_put
            put.key, put.value = key, to_json(VALUE).encode()
            response = await self.stub.Txn(request)
            assert response.succeeded
            revision = response.header.revision

        return step
