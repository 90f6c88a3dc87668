"""`outrider replay`: where would the loop detectors have stopped these conversations?"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, BinaryIO

import typer
from msgspec.structs import replace
from rich.console import Console
from rich.progress import Progress

from outrider_core.detectors import Finding, Utterance, judge
from outrider_core.detectors.settings import LoopSettings
from outrider_core.native.similarity import unit
from outrider_core.settings import EmbedderSettings, Profile, Settings
from outrider_core.state.conversation import Conversation
from outrider_server.cli._output import complain, fail, print_json, print_table, say
from outrider_server.config import ConfigError, load
from outrider_server.replay.transcripts import BadLine, Transcript, read_transcripts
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
    file: Annotated[Path, typer.Argument(help="A JSONL file with one conversation on each line.")],
    as_json: Annotated[
        bool, typer.Option("--json", envvar="OUTRIDER_JSON", help="Print one JSON line for each conversation.")
    ] = False,
    config: Annotated[
        Path | None, typer.Option(envvar="OUTRIDER_CONFIG", help="A config file, for its profiles and its embedder.")
    ] = None,
    profile: Annotated[str, typer.Option(envvar="OUTRIDER_PROFILE", help="Whose loop settings to use.")] = "default",
) -> None:
    """Run recorded conversations through the loop detectors. Exits 1 if a line could not be read."""
    settings, embedder = _settings(config, profile)
    model = _load_model(embedder) if embedder else None
    stops: list[Stop] = []
    conversations = characters = bad_lines = 0
    for transcript in _read(file, show_progress=not as_json):
        if isinstance(transcript, BadLine):
            complain(f"{file}:{transcript.number}: {transcript.cause}")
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
    if not as_json:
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


def _read(file: Path, show_progress: bool) -> Iterator[Transcript | BadLine]:
    console = Console(stderr=True)
    hidden = not (show_progress and console.file.isatty())
    try:
        with file.open("rb") as stream, Progress(console=console, transient=True, disable=hidden) as progress:
            yield from read_transcripts(_counted(stream, progress))
    except OSError as error:
        fail(f"{file}: {error.strerror}")


def _counted(stream: BinaryIO, progress: Progress) -> Iterator[bytes]:
    bar = progress.add_task("Replaying", total=os.fstat(stream.fileno()).st_size or None)
    for line in stream:
        yield line
        progress.advance(bar, len(line))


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
