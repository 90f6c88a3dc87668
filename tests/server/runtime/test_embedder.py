"""The sentence model. Tests that need its download are skipped where it cannot be had, except in CI."""

import asyncio
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from outrider import AsyncClient, Client
from outrider.v1.gateway_pb2 import KIND_TOOL_CALL, SendRequest
from outrider_core.settings import EmbedderSettings
from outrider_server.process import SidecarProcess
from outrider_server.runtime import embedder as embedder_module
from outrider_server.runtime.embedder import Embedder
from outrider_server.runtime.sentence_model import SentenceModel, sample
from tests.support import PLENTY, run_cli

MODEL = "Xenova/all-MiniLM-L6-v2"
PARAPHRASES = ["How do I reset my password?", "What is the way to reset my password?", "How can I reset the password?"]


@pytest.fixture(scope="module")
def folder():
    """Where the model has been downloaded to."""
    try:
        from huggingface_hub import hf_hub_download

        hf_hub_download(MODEL, "onnx/model.onnx", etag_timeout=10)
        return Path(hf_hub_download(MODEL, "tokenizer.json", etag_timeout=10)).parent
    except Exception as error:
        if os.environ.get("CI") == "true":
            raise
        pytest.skip(f"{MODEL} cannot be downloaded: {type(error).__name__}")


@pytest.fixture(scope="module")
def semantic(folder, tmp_path_factory):
    config = tmp_path_factory.mktemp("semantic") / "outrider.yaml"
    config.write_text(f"embedder: {{model: {MODEL}, timeout: 20s}}")
    with SidecarProcess(config=config) as process:
        yield process


def reasons(sidecar, texts):
    agent = sidecar.open_task(**PLENTY).agent("customer")
    return [agent.send("support", text).reason for text in texts]


def test_the_model_catches_a_paraphrase_that_the_built_in_vectoriser_does_not(semantic, sidecar):
    with Client(semantic.address) as with_model:
        assert reasons(with_model, PARAPHRASES) == [None, None, "near_repeat"]
    assert reasons(sidecar, PARAPHRASES) == [None, None, None]


def test_a_script_that_the_model_cannot_read_is_left_to_the_built_in_vectoriser(semantic):
    with Client(semantic.address) as sidecar:
        assert reasons(sidecar, ["咳嗽很厉害", "胃疼得难受", "膝盖肿起来", "嗓子痒极啦"]) == [None] * 4


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("Please book the large meeting room for the design team on {}.", "Monday Tuesday Wednesday Thursday"),
        ("I have migrated services/payments/{}.py to the new logging interface.", "views models utils helpers"),
    ],
)
def test_copies_with_one_word_changed_pass_however_alike_the_model_finds_them(semantic, template, words):
    with Client(semantic.address) as sidecar:
        assert reasons(sidecar, map(template.format, words.split())) == [None] * 4


def test_threads_whose_sends_were_merged_get_their_own_verdicts(semantic, space):
    with Client(semantic.address, space) as sidecar, ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda _: reasons(sidecar, PARAPHRASES), range(8)))
        turns = [status.spent.turns for status in sidecar.tasks()]

    assert (found, turns) == ([[None, None, "near_repeat"]] * 8, [2] * 8)


async def test_coroutines_whose_sends_were_merged_with_other_calls_each_take_effect_once(semantic, space):
    async with AsyncClient(semantic.address, space) as sidecar:
        task = await sidecar.open_task(**PLENTY)
        agents = [task.agent(f"agent-{number}") for number in range(20)]

        calls = [(agent.send("lead", f"{agent.name} is ready."), agent.board.put(agent.name, 1)) for agent in agents]
        results = await asyncio.gather(*(call for pair in calls for call in pair))

        assert all(verdict.allowed for verdict in results[::2])
        assert [entry.key for entry in results[1::2]] == [agent.name for agent in agents]
        senders = [message.sender for message in await task.agent("lead").receive()]
        assert sorted(senders) == sorted(agent.name for agent in agents)


def test_a_repeated_request_id_gets_its_first_verdict(semantic, space):
    with Client(semantic.address, space) as sidecar:
        agent = sidecar.open_task().agent("worker")
        assert agent.send("lead", "Done.", request_id="one") == agent.send("lead", "Done.", request_id="one")


def test_a_model_that_is_too_slow_is_done_without_and_that_is_logged(folder, connect, tmp_path):
    with (tmp_path / "log").open("wb") as log:
        sidecar = connect(f"embedder: {{model: {folder}, timeout: 0.000001}}", log=log)
        assert reasons(sidecar, ["Send me the report. " * 50] * 3) == [None, None, "repeat"]
        assert sidecar.process.stop() == 0

    assert "judged without the sentence model (timeout); 1 so far" in (tmp_path / "log").read_text()


def test_a_model_that_cannot_load_is_done_without_and_that_is_logged(connect, tmp_path):
    with (tmp_path / "log").open("wb") as log:
        sidecar = connect(f"embedder: {{model: {tmp_path / 'absent'}}}", log=log)
        assert reasons(sidecar, ["Send me the report."] * 3) == [None, None, "repeat"]

    logged = (tmp_path / "log").read_text()
    assert "absent/tokenizer.json does not exist" in logged
    assert logged.count("judged without the sentence model (not_loaded)") == 1


def test_a_folder_may_hold_both_files_side_by_side_and_any_text_can_be_embedded(folder, tmp_path):
    (tmp_path / "tokenizer.json").symlink_to(folder / "tokenizer.json")
    (tmp_path / "model.onnx").symlink_to(folder / "onnx/model.onnx")
    model = SentenceModel(str(tmp_path))

    assert len(model.embed("a.b " * 500_000)) == 384
    assert [model.embed(text) for text in ("", " \n", "\0", "🙏🎉")] == [None] * 4


@pytest.mark.parametrize("length", [0, 960, 963, 964, 965, 100_000])
def test_a_sample_spans_its_text_and_is_its_own_sample(length):
    text = "".join(chr(0x4E00 + place % 9_000) for place in range(length))

    assert sample(sample(text)) == sample(text)
    assert sample(text).startswith(text[:200])
    assert text[-200:-3] in sample(text)


def test_replay_uses_the_configs_model_and_does_not_go_on_without_it(folder, tmp_path):
    messages = [{"sender": "customer", "receiver": "support", "text": text} for text in ["\ud83d", *PARAPHRASES]]
    (runs := tmp_path / "runs.jsonl").write_text(json.dumps({"id": "run", "messages": messages}))

    def replay(model):
        (config := tmp_path / "outrider.yaml").write_text(f"embedder: {{model: {model}}}")
        return run_cli("replay", runs, "--json", "--config", config)

    assert json.loads(replay(folder).stdout) == {"id": "run", "stopped_at": 3, "reason": "near_repeat"}
    failed = replay(tmp_path / "absent")
    assert (failed.returncode, failed.stdout) == (1, "")
    assert "cannot load the sentence model" in failed.stderr


class ObedientModel:
    """Does what the text says, since a real model cannot be made to hang or fail."""

    def __init__(self):
        self.released = threading.Event()

    def embed(self, text):
        if text == "hang":
            self.released.wait()
        if text == "raise":
            raise RuntimeError("out of memory")
        return {"nan": [float("nan")], "unreadable": None}.get(text, [1.0, 0.0])


@pytest.fixture
def model(monkeypatch):
    model = ObedientModel()
    monkeypatch.setattr(embedder_module, "SentenceModel", lambda _: model)
    yield model
    model.released.set()


@pytest.fixture
async def embedder(model):
    embedder = Embedder(EmbedderSettings(timeout=60))
    await embedder.loaded()
    yield embedder
    embedder.close()


async def pass_through(embedder, done, agent, text, **fields):
    request = SendRequest(task="job", agent=agent, text=text, **fields)
    async with embedder.embedded(request):
        done.append((agent, text, list(request.vector)))


async def test_a_hung_model_holds_back_only_what_its_sender_sent_later_and_keeps_that_in_order(embedder, model):
    done = []
    anns = asyncio.gather(
        pass_through(embedder, done, "ann", "hang"),
        pass_through(embedder, done, "ann", "ls", kind=KIND_TOOL_CALL),
        pass_through(embedder, done, "ann", "own", vector=[0, 1]),
        pass_through(embedder, done, "ann", "last"),
    )
    await asyncio.sleep(0)
    await pass_through(embedder, done, "bob", "pwd", kind=KIND_TOOL_CALL)
    model.released.set()
    await anns

    assert done == [
        ("bob", "pwd", []),
        ("ann", "hang", [1, 0]),
        ("ann", "ls", []),
        ("ann", "own", [0, 1]),
        ("ann", "last", [1, 0]),
    ]
    assert not embedder.fallbacks


async def test_a_caller_that_gives_up_does_not_hold_back_its_next_message(embedder):
    done = []
    first = asyncio.create_task(pass_through(embedder, done, "ann", "hang"))
    second = asyncio.create_task(pass_through(embedder, done, "ann", "ls", kind=KIND_TOOL_CALL))
    await asyncio.sleep(0)
    first.cancel()
    await second

    assert done == [("ann", "ls", [])]


async def test_every_fallback_is_counted_by_cause_and_the_model_is_tried_again(embedder):
    done = []
    for text in ("raise", "nan", "unreadable", "fine"):
        await pass_through(embedder, done, "ann", text)
    embedder.settings = EmbedderSettings(timeout=0.01)
    await asyncio.gather(*(pass_through(embedder, done, f"agent-{number}", "hang") for number in range(300)))

    fallbacks = embedder.fallbacks
    assert [text for _, text, vector in done if vector] == ["fine"]
    assert (fallbacks["error"], fallbacks["unreadable"], fallbacks["timeout"] + fallbacks["backlog"]) == (2, 1, 300)
    assert fallbacks["timeout"] in (embedder_module.BACKLOG, embedder_module.BACKLOG + 1)
