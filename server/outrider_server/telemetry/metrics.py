"""What Prometheus is told. The parts keep plain counts, which are read only when a scrape comes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from prometheus_client import ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from outrider_core.rules.shared.outcomes import reason_name
from outrider_core.state.world import World
from outrider_server.api.entry import Entry
from outrider_server.api.failures import code_named
from outrider_server.api.owned import OwnedSpaces
from outrider_server.config.reloader import Reloader
from outrider_server.runtime.commit_times import BOUNDS
from outrider_server.text import printable

if TYPE_CHECKING:
    from outrider_server.cluster.forwarder import Forwarder

MOST_SPACES = 100
MOST_AGENTS = 100
LABEL_LENGTH = 64
OTHER = "(other)"

COUNTERS = {
    "calls": ("Calls run, each call of a batch by itself.", "space", "operation"),
    "refusals": ("Calls that the rules refused.", "space", "reason"),
    "errors": ("Calls that were malformed, unauthenticated, forbidden or not served.", "code"),
    "spent_tokens": ("Tokens charged or settled.", "space"),
    "refunded_tokens": ("Tokens charged for an expired hold, then taken back.", "space"),
    "spent_cost_micros": ("Money charged or settled, in millionths of the currency of `prices`.", "space"),
    "refunded_cost_micros": ("Money charged for an expired hold, then taken back.", "space"),
    "forwarded_requests": ("Calls and batches sent on to their space's owner.",),
    "embedder_fallbacks": ("Sends judged without the sentence model.", "cause"),
    "reload_failures": ("Reloads that left the old file in force.", "file"),
}
GAUGES = {
    "spaces": ("Spaces that this sidecar owns: `awake` in memory, or `asleep`.", "state"),
    "queued_steps": ("Steps that wait for a worker.", "space", "agent"),
    "unacknowledged_messages": ("Messages in mailboxes, dead letters included.", "space"),
    "waiting_calls": ("Calls that are waiting.", "space"),
    "open_escalations": ("Suspended tasks that await a decision, apart from approvals.", "space"),
    "open_approvals": ("Workflows that await a planned approval.", "space"),
    "tasks": ("Tasks in memory.", "space"),
    "space_bytes": ("Live state, as limits.space_bytes counts it.", "space"),
    "space_bytes_by_use": ("The same, by what holds it: the space's `board`, its `tasks`, or `other`.", "space", "use"),
    "quota_used_ratio": ("How much of a quota is gone, from 0.8 up.", "space", "quota"),
}

# A metric's name, its label values, and an amount to add.
Sample = tuple[str, tuple[str, ...], float]


class Labels:
    """Users choose names, so only the first few get a series of their own, and keep it."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._given: dict[str, str] = {}

    def __call__(self, name: str) -> str:
        if name not in self._given and len(self._given) < self._most:
            self._given[name] = printable(name)[:LABEL_LENGTH]
        return self._given.get(name, OTHER)


class _Reading(list[Metric]):
    """The metrics of one moment, as a collector that an encoder may use from any thread."""

    def collect(self) -> list[Metric]:
        return [*self, *ProcessCollector(registry=None).collect()]


class Metrics:
    def __init__(
        self, entry: Entry, owned: OwnedSpaces, forwarder: "Forwarder | None", files: Sequence[Reloader[Any]]
    ) -> None:
        self._entry, self._owned, self._spaces = entry, owned, owned.spaces
        self._forwarder, self._files = forwarder, files
        self._space_label, self._agent_label = Labels(MOST_SPACES), Labels(MOST_AGENTS)

    def read(self) -> _Reading:
        """Call this on the event loop, where it sees no change half made."""
        totals: dict[str, dict[tuple[str, ...], float]] = {name: {} for name in (*COUNTERS, *GAUGES)}
        for name, labels, amount in self._samples():
            totals[name][labels] = totals[name].get(labels, 0) + amount
        counters = _families(CounterMetricFamily, COUNTERS, totals)
        return _Reading([*counters, *_families(GaugeMetricFamily, GAUGES, totals), self._commit_times()])

    def _samples(self) -> Iterator[Sample]:
        for name, counts in self._spaces.stats.items():
            space = self._space_label(name)
            yield from (("calls", (space, operation), count) for operation, count in counts.calls.items())
            yield from (("refusals", (space, reason_name(reason)), count) for reason, count in counts.refusals.items())
            yield from (("errors", (code_named(kind).grpc.lower(),), count) for kind, count in counts.errors.items())
            yield "spent_tokens", (space,), counts.tokens
            yield "refunded_tokens", (space,), counts.tokens_refunded
            yield "spent_cost_micros", (space,), counts.cost
            yield "refunded_cost_micros", (space,), counts.cost_refunded
        for name, runner in self._spaces.awake.items():
            yield from self._depths(self._space_label(name), runner.space.world)
        fullest = sorted(self._spaces.concerns(only_quotas=True), key=lambda it: it.used_share)
        ratios = {(it.space and self._space_label(it.space), it.subject): it.used_share for it in fullest}
        yield from (("quota_used_ratio", labels, ratio) for labels, ratio in ratios.items())
        yield "spaces", ("awake",), len(self._spaces.awake)
        yield "spaces", ("asleep",), len(self._spaces.asleep)
        if self._forwarder:
            yield "forwarded_requests", (), self._forwarder.count
        yield from (("errors", (code,), count) for code, count in self._entry.errors.items())
        yield from (("embedder_fallbacks", (cause,), count) for cause, count in self._owned.fallbacks().items())
        yield from (("reload_failures", (file.what.split()[0],), file.failures) for file in self._files)

    def _depths(self, space: str, world: World) -> Iterator[Sample]:
        for agent, queue in world.queues.items():
            yield "queued_steps", (space, self._agent_label(agent)), len(queue)
        boxes = (box for task in world.tasks.values() for box in task.mailboxes.values())
        yield "unacknowledged_messages", (space,), sum(len(box.mail) for box in boxes)
        yield "waiting_calls", (space,), world.waits.count
        approvals = sum(bool(it.choices) for it in world.escalations.values())
        yield "open_escalations", (space,), len(world.escalations) - approvals
        yield "open_approvals", (space,), approvals
        yield "tasks", (space,), len(world.tasks)
        yield "space_bytes", (space,), world.size
        yield "space_bytes_by_use", (space, "board"), world.shared.board.size
        yield "space_bytes_by_use", (space, "tasks"), world.size - world.shared.size
        yield "space_bytes_by_use", (space, "other"), world.shared.size - world.shared.board.size

    def _commit_times(self) -> Metric:
        times = self._spaces.commit_times
        buckets = list(zip([*map(str, BOUNDS), "+Inf"], accumulate(times.counts), strict=True))
        return HistogramMetricFamily("outrider_commit_seconds", "Time to store one commit.", buckets, times.seconds)


def _families(
    kind: type[CounterMetricFamily | GaugeMetricFamily],
    described: Mapping[str, Iterable[str]],
    totals: Mapping[str, Mapping[tuple[str, ...], float]],
) -> Iterator[Metric]:
    for name, (meaning, *label_names) in described.items():
        family = kind(f"outrider_{name}", meaning, labels=label_names)
        for labels, amount in totals[name].items():
            family.add_metric(labels, amount)
        yield family
