"""`outrider replay`: where would the loop detectors have stopped these conversations?"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace
from pydantic import TypeAdapter, ValidationError
from rich.console import Console
from rich.progress import Progress

from outrider import DEFAULT_ADDRESS
from outrider_core.detectors import Finding, Utterance, judge
from outrider_core.detectors.settings import LoopSettings
from outrider_core.native.similarity import unit
from outrider_core.settings import EmbedderSettings, Profile, Settings
from outrider_core.state.conversation import Conversation
from outrider_server.cli._client import Address, Space, connect
from outrider_server.cli._output import complain, fail, print_json, print_table, say
from outrider_server.cli._traces import read_trace
from outrider_server.config import ConfigError, load
from outrider_server.replay.files import logs_in, read_log
from outrider_server.replay.transcripts import BadLine, Transcript, conversations_in
from outrider_server.runtime.sentence_model import SentenceModel, require_extra

EXCERPTS_SHOWN = 4
EXCERPT_LENGTH = 70


@dataclass(frozen=True)
class Stop:
    id: str | int
    index: int
    finding: Finding
    evidence: list[str]
    characters_saved: int


def command(
    files: Annotated[list[Path] | None, typer.Argument(help="Logs, as JSON or JSON Lines, or folders of them.")] = None,
    as_json: Annotated[
        bool, typer.Option("--json", envvar="OUTRIDER_JSON", help="Print one JSON line for each conversation.")
    ] = False,
    config: Annotated[
        Path | None, typer.Option(envvar="OUTRIDER_CONFIG", help="A config file, for its profiles and its embedder.")
    ] = None,
    profile: Annotated[str, typer.Option(envvar="OUTRIDER_PROFILE", help="Whose loop settings to use.")] = "default",
    task: Annotated[
        str | None,
        typer.Option(envvar="OUTRIDER_REPLAY_TASK", help="Replay this task's trace, from a running sidecar."),
    ] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", envvar="OUTRIDER_SET", help="Change a loop setting, as in repeats=5; repeatable."),
    ] = None,
    address: Address = DEFAULT_ADDRESS,
    space: Space = "default",
) -> None:
    """Run recorded conversations through the loop detectors. Exits 1 if a line could not be read."""
    settings, embedder = _settings(config, profile)
    settings = _changed(settings, changes or [])
    if bool(files) == (task is not None):
        fail("give the logs to replay, or a task with --task")
    model = _load_model(embedder) if embedder else None
    stops: list[Stop] = []
    conversations = characters = bad_lines = 0
    for transcript in _read(files) if files else _traced(address, space, task or ""):
        if isinstance(transcript, str):
            complain(transcript)
            bad_lines += 1
            continue
        stop = first_stop(transcript, settings, model)
        conversations += 1
        characters += sum(len(utterance.text) for _, utterance in transcript.utterances)
        if as_json:
            index, reason = (stop.index, stop.finding.reason) if stop else (None, None)
            print_json({"id": transcript.id, "stopped_at": index, "reason": reason})
        elif stop:
            stops.append(stop)
    if not as_json and (conversations or not bad_lines):
        _report(stops, conversations, characters)
    if bad_lines:
        raise typer.Exit(1)


def first_stop(transcript: Transcript, settings: LoopSettings, model: SentenceModel | None = None) -> Stop | None:
    conversation = Conversation()
    utterances = transcript.utterances
    for position, (index, said) in enumerate(utterances):
        utterance = _embedded(said, model) if model else said
        finding, observation = judge(conversation, utterance, settings)
        if finding is not None and finding.stop:
            evidence = [
                f"{utterances[shown.index][0]} {shown.sender} > {shown.recipient}: {_shorten(shown.text)}"
                for shown in finding.excerpts[-EXCERPTS_SHOWN:]
            ]
            return Stop(
                transcript.id, index, finding, evidence, sum(len(rest.text) for _, rest in utterances[position:])
            )
        conversation.apply(observation)
        conversation.remember_vector(utterance)
    return None


def _embedded(utterance: Utterance, model: SentenceModel) -> Utterance:
    if utterance.kind != "chat":
        return utterance
    # A log may hold half of a surrogate pair, which the tokenizer refuses.
    vector = model.embed(utterance.text.encode(errors="replace").decode())
    return utterance if vector is None else replace(utterance, vector=unit(vector))


def _load_model(embedder: EmbedderSettings) -> SentenceModel:
    """Unlike a sidecar, a replay does not go on without its model: its figures would mislead."""
    try:
        require_extra()
        return SentenceModel(embedder.model)
    except Exception as error:
        fail(f"cannot load the sentence model {embedder.model}: {error}")


def _settings(config: Path | None, profile: str) -> tuple[LoopSettings, EmbedderSettings | None]:
    try:
        settings = Settings() if config is None else load(config)
    except ConfigError as error:
        fail(*error.problems)
    profiles = {"default": Profile(), **settings.profiles}
    if profile not in profiles:
        fail(
            f"no profile named {profile!r}; " + (f"{config} has: {', '.join(profiles)}" if config else "pass --config")
        )
    return profiles[profile].loops, settings.embedder


def _changed(settings: LoopSettings, changes: list[str]) -> LoopSettings:
    fields = asdict(settings)
    for change in changes:
        name, _, value = change.partition("=")
        if name not in fields:
            fail(f"--set takes NAME=VALUE, where NAME is one of {', '.join(fields)}; not {change!r}")
        fields[name] = value.split(",") if name == "polling_tools" else value
    try:
        return TypeAdapter(LoopSettings).validate_python(fields) if changes else settings
    except ValidationError as error:
        fail(*(f"--set {problem['loc'][0]}: {problem['msg']}" for problem in error.errors()))


def _traced(address: str, space: str, task: str) -> Iterator[Transcript | str]:
    with connect(address, space) as client:
        trace = read_trace(client, task)
    if trace.dropped:
        complain(f"{trace.dropped:,} older entries of the trace are no longer kept, so the replay starts late.")
    yield from conversations_in(trace.as_json(), task)


def _read(paths: list[Path]) -> Iterator[Transcript | str]:
    """Each conversation, or a line that says what could not be read."""
    found = {path: logs_in(path) for path in paths}
    yield from (f"{path}: there is no JSON file in this folder" for path, logs in found.items() if not logs)
    files, console = [file for logs in found.values() for file in logs], Console(stderr=True)
    with Progress(
        console=console, transient=True, disable=not console.file.isatty(), redirect_stdout=False
    ) as progress:
        bar = progress.add_task("Replaying", total=sum(it.stat().st_size for it in files if it.exists()) or None)
        for file in files:
            for read in read_log(file, partial(progress.advance, bar)):
                if isinstance(read, BadLine):
                    yield f"{file}{f':{read.number}' if read.number else ''}: {read.cause}"
                elif len(files) > 1:
                    yield Transcript(str(file) if read.id == file.name else f"{file}:{read.id}", read.utterances)
                else:
                    yield read


def _shorten(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= EXCERPT_LENGTH else f"{line[: EXCERPT_LENGTH - 3]}..."


def _report(stops: list[Stop], conversations: int, characters: int) -> None:
    rows: list[tuple[object, ...]] = []
    for stop in stops:
        rows.append((stop.id, stop.index, stop.finding.reason, f"{stop.characters_saved:,}", stop.finding.summary))
        rows += [("", "", "", "", f"  {line}") for line in stop.evidence]
    if rows:
        print_table(("Conversation", "At", "Reason", "Saved", "Evidence"), rows)
        say()
    say(f"Stopped {len(stops):,} of {conversations:,} conversation{'' if conversations == 1 else 's'}.")
    if saved := sum(stop.characters_saved for stop in stops):
        say(f"That would have saved {saved:,} of {characters:,} characters ({saved / characters:.1%}).")
