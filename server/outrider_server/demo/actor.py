"""A scripted agent, as a program. It takes a cue from each line of stdin, and reports what the sidecar replied."""

import json
import sys
from typing import TYPE_CHECKING, Any, Literal

from outrider import BudgetExceeded, Client, Conflict

if TYPE_CHECKING:
    from outrider._sync.hold import Hold
    from outrider._sync.worker import Done, Step

Tone = Literal["plain", "warning", "stop"]


def report(text: str, tone: Tone = "plain") -> None:
    print(json.dumps([text, tone]), flush=True)


class Actor:
    def __init__(self, sidecar: Client, name: str) -> None:
        self._sidecar = sidecar
        self._name = name
        self._hold: Hold | None = None

    def join(self, task_id: str) -> None:
        self._agent = self._sidecar.task(task_id).agent(self._name)

    def read(self, key: str) -> None:
        entry = self._agent.board.get(key)
        assert entry
        self._seen = entry
        report(f"reads {entry.key} at version {entry.version}: {entry.value}")

    def append(self, item: str) -> None:
        """Writes on top of what it last read, however stale that is."""
        seen = self._seen
        try:
            entry = self._agent.board.put(seen.key, [*seen.value, item], if_version=seen.version)
            report(f"writes version {entry.version}: {entry.value}")
        except Conflict as conflict:
            report(f"{conflict.reason}: {conflict}", "stop")

    def reserve(self, tokens: int) -> None:
        try:
            self._hold = self._agent.reserve(tokens=tokens)
            report(f"holds {self._hold.tokens} tokens for a model call")
        except BudgetExceeded as exceeded:
            report(f"{exceeded.reason}: {exceeded}", "stop")

    def settle(self, tokens: int) -> None:
        if hold := self._hold:
            self._hold = None
            report(f"settles its hold at {hold.settle(tokens=tokens).tokens} tokens")

    def send(self, to: str, text: str) -> None:
        verdict = self._agent.send(to, text)
        if verdict.refusal:
            report(f"{verdict.refusal.reason}: {verdict.refusal.message}", "stop")
        elif verdict.warnings:
            report(f"is warned: {verdict.advice}", "warning")

    def receive(self) -> None:
        for message in self._agent.receive():
            report(f'hears from {message.sender}: "{message.text}"')
            message.ack()

    def work(self, result: dict[str, Any]) -> None:
        """Does one step of a workflow."""

        @self._sidecar.worker(self._name)
        def handle(step: "Step") -> "Done":
            report(f"claims a step at {step.stage}, with {json.dumps(step.payload)}")
            self._sidecar.drain()
            return step.done(result)

        self._sidecar.run_workers()


def main(address: str, name: str) -> None:
    with Client(address, timeout=10) as sidecar:
        actor = Actor(sidecar, name)
        for line in sys.stdin:
            action, *arguments = json.loads(line)
            getattr(actor, action)(*arguments)
            print(flush=True)  # an empty line ends the cue


if __name__ == "__main__":
    main(*sys.argv[1:])
