"""How much text agents are sent with deltas, through a real sidecar and client. It counts characters, not time.

OUTRIDER_TRANSCRIPTS=conversations.jsonl pytest benchmarks/test_deltas.py
"""

import os
import random
import statistics
import textwrap
from collections import defaultdict
from pathlib import Path

import pytest

from outrider import Client
from outrider_server.process import SidecarProcess
from outrider_server.replay.messages import EVERYONE
from outrider_server.replay.transcripts import BadLine, read_transcripts

TRANSCRIPTS = os.environ.get("OUTRIDER_TRANSCRIPTS")
EDITS = 200


@pytest.fixture(scope="module")
def sidecar(tmp_path_factory):
    config = tmp_path_factory.mktemp("deltas") / "outrider.yaml"
    config.write_text("mode: shadow")  # recorded loops must run to their end
    with SidecarProcess(config=config) as process, Client(process.address) as client:
        yield client


@pytest.fixture
def show(capsys):
    def print_now(line):
        with capsys.disabled():
            print(f"\n{line}")

    return print_now


def against(sent, baseline):
    return f"{sent:,} against {baseline:,} characters ({sent / baseline:.1%})"


def replay(sidecar, utterances):
    """The characters that agents are sent before they speak: as deltas, and as all that they have received so far."""
    task = sidecar.open_task()
    speakers = sorted({said.sender for said in utterances if said.kind != "tool_result"})
    received = defaultdict(list)
    with_deltas = with_history = 0
    for said in utterances:
        agent = task.agent(said.sender)
        if said.kind != "tool_result":
            with_deltas += len(agent.delta().text)
            with_history += len("\n\n".join(received[said.sender]))
        # A tool's result goes through the mailbox here, as it must reach the agent somehow on either side.
        for recipient in speakers if said.recipient == EVERYONE else [said.recipient]:
            if recipient != said.sender and recipient in speakers:
                assert agent.send(recipient, said.text).allowed
                received[recipient].append(f"{said.sender}: {said.text}")
    task.finish()
    return with_deltas, with_history


@pytest.mark.skipif(not TRANSCRIPTS, reason="OUTRIDER_TRANSCRIPTS names no file of recorded conversations")
@pytest.mark.timeout(0)
def test_deltas_against_resending_the_history(sidecar, show):
    pairs = []
    with Path(TRANSCRIPTS).open("rb") as lines:
        for transcript in read_transcripts(lines):
            assert not isinstance(transcript, BadLine), transcript
            pairs.append(replay(sidecar, [said for _, said in transcript.utterances]))
    shares = [sent / history for sent, history in pairs if history]
    assert shares, "in these conversations no agent speaks after receiving anything"
    assert all(sent <= history for sent, history in pairs)
    total = against(*map(sum, zip(*pairs, strict=True)))
    show(f"{len(pairs)} conversations: {total}; in the median conversation {statistics.median(shares):.1%}")


@pytest.mark.parametrize("edits_between_reads", [1, 5, 20])
def test_diffs_against_whole_values(sidecar, show, edits_between_reads):
    dice = random.Random(0)
    words = (Path(__file__).parents[1] / "LICENSE").read_text().split()
    lines = textwrap.wrap(" ".join(words), 80)
    task = sidecar.open_task()
    editor, reader = task.agent("editor"), task.agent("reader")
    with_diffs = with_values = 0
    for edit in range(EDITS + 1):
        editor.board.put("document", document := "\n".join(lines), overwrite=True)
        if edit % edits_between_reads == 0:
            with_diffs += len(reader.delta().text)
            with_values += len(document)
        at, removed, added = dice.randrange(len(lines)), dice.randint(0, 3), dice.randint(0, 3)
        lines[at : at + removed] = [" ".join(dice.choices(words, k=12)) for _ in range(added or int(not removed))]
    show(f"{EDITS} edits, read after every {edits_between_reads}: {against(with_diffs, with_values)}")
