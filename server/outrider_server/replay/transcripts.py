"""Finds the conversations in a log: JSON Lines or one JSON document, of conversations or of one's messages."""

import codecs
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from outrider_core.detectors import Utterance
from outrider_server.replay import traces
from outrider_server.replay.messages import MessageReader, is_message, respelt

# A file in which this many lines hold nothing that can be read is not a log.
_LINES_TRIED = 20


@dataclass(frozen=True)
class Transcript:
    id: str | int
    # Each utterance has the index of its message. A message with tool calls makes several.
    utterances: list[tuple[int, Utterance]]


@dataclass(frozen=True)
class BadLine:
    number: int  # 0 if it is the whole file
    cause: str


def read_transcripts(lines: Iterable[bytes], name: str = "log") -> Iterator[Transcript | BadLine]:
    """Each conversation, or what is wrong with its line. A file that holds none gives one cause."""
    found, problems = _read_all(iter(lines), name), list[BadLine]()
    for first in islice(found, _LINES_TRIED):
        if isinstance(first, Transcript):
            yield from chain(problems, [first], found)
            return
        problems.append(first)
    yield problems[0] if problems else BadLine(0, "it holds no messages")


def _read_all(lines: Iterator[bytes], name: str) -> Iterator[Transcript | BadLine]:
    reader, said, index = MessageReader(), list[tuple[int, Utterance]](), 0
    for number, record in _records(lines):
        try:
            if isinstance(record, BadLine):
                yield record
            elif is_message(respelt(record)):  # the file is one conversation, with a message on each line
                said += ((index, utterance) for utterance in reader.read(record))
                index += 1
            else:
                yield from conversations_in(record, f"line-{number}" if number else name)
        except (ValueError, RecursionError) as error:
            # An agent's log also holds events that are no messages, and new kinds come with each release.
            if not (index and isinstance(record, dict) and "type" in record and not is_message(record)):
                yield BadLine(number, str(error))
    if said:
        yield Transcript(name, said)


def _records(lines: Iterator[bytes]) -> Iterator[tuple[int, Any]]:
    """Each line's JSON by its number, or that of the whole file as number 0."""
    is_first = True
    for number, line in enumerate(lines, 1):
        if number == 1 and line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            yield 1, BadLine(1, "the file is UTF-16; save it as UTF-8 (in PowerShell: Set-Content -Encoding utf8)")
            return
        if not (content := line.removeprefix(codecs.BOM_UTF8).strip()):
            continue
        record = _parsed(content, number)
        if is_first and isinstance(record, BadLine) and content.startswith((b"{", b"[")):
            rest = list(lines)
            whole = _parsed(b"".join([line, *rest]), number)
            if not (isinstance(whole, BadLine) and any(it.startswith(b'{"') for it in rest[:2])):
                yield 0, whole
                return
            yield number, record  # these are lines after all, of which the first is broken
            yield from ((at, _parsed(it, at)) for at, it in enumerate(rest, number + 1) if it.strip())
        else:
            yield number, record
        is_first = False


def _parsed(data: bytes, number: int) -> Any:
    try:
        # Logs cut texts in the middle of a surrogate pair, which json accepts and msgspec's own parser does not.
        return json.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        return BadLine(number, f"byte {error.start + 1} is not UTF-8; save the file as UTF-8")
    except json.JSONDecodeError as error:
        return BadLine(number + error.lineno - 1, _json_problem(error))
    except RecursionError:
        return BadLine(number, "the JSON is nested too deeply")
    except ValueError as error:
        return BadLine(number, str(error))


def _json_problem(error: json.JSONDecodeError) -> str:
    if "\0" in error.doc:
        return "it holds NUL bytes, as UTF-16 does; save the file as UTF-8"
    if error.msg == "Extra data" and error.doc[error.pos - 1] == "\r":
        return "its lines end with CR alone; save the file with LF or CRLF"
    return f"not JSON at column {error.pos + 1} ({error.msg})"


def conversations_in(record: Any, name: str) -> Iterator[Transcript]:
    """Raises `ValueError` if it holds none."""
    match record := respelt(record):
        case {"task": {"id": str(task)}, "entries": list(entries)}:
            try:
                yield _transcript(task, list(traces.messages_of(task, entries)))
            except (LookupError, TypeError, AttributeError):
                raise ValueError("its `entries` are not those of `outrider trace --json`") from None
        case {"messages": list(messages)} | {"input": list(messages)} | {"data": [{"type": _}, *_] as messages}:
            given, output = record.get("id"), record.get("output")
            messages = [*messages, *(output if isinstance(output, list) else ())]
            yield _transcript(given if isinstance(given, str | int) else name, messages)
        case [first, *_] if is_message(respelt(first)):
            yield _transcript(name, record)
        case [_, *_]:
            for place, member in enumerate(record, 1):
                yield from conversations_in(member, f"{name}#{place}")
        case dict() if holders := [it for it in record.values() if _is_conversations(it)]:
            yield from conversations_in(holders[0], name)
        case _:
            raise ValueError("this is JSON, but no conversation: it has no list of `messages`, and is not a message")


def _is_conversations(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict) and "messages" in value[0]


def _transcript(id: str | int, messages: list[Any]) -> Transcript:
    reader, utterances = MessageReader(), list[tuple[int, Utterance]]()
    for index, message in enumerate(messages):
        try:
            utterances += ((index, said) for said in reader.read(message))
        except ValueError as error:
            raise ValueError(f"message {index}: {error}") from None
    return Transcript(id, utterances)
