"""Opens the logs that a command names."""

import gzip
import lzma
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from outrider_server.replay.transcripts import BadLine, Transcript, read_transcripts

_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {".gz": gzip.open, ".xz": lzma.open}


def logs_in(path: Path) -> list[Path]:
    """A folder gives the JSON files anywhere beneath it, and any other path gives itself."""
    if not path.is_dir():
        return [path]
    return sorted(it for it in path.rglob("*") if {".json", ".jsonl", ".ndjson"} & {*it.suffixes[-2:]} and it.is_file())


def read_log(path: Path, has_read: Callable[[int], None]) -> Iterator[Transcript | BadLine]:
    """`has_read` is told of each further stretch of the file, in bytes."""
    try:
        with path.open("rb") as file:
            lines = _DECOMPRESSORS[path.suffix](file) if path.suffix in _DECOMPRESSORS else file
            yield from read_transcripts(_counted(lines, file, has_read), path.name)
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        yield BadLine(0, getattr(error, "strerror", None) or f"it cannot be decompressed: {error}")


def _counted(lines: Iterable[bytes], file: IO[bytes], has_read: Callable[[int], None]) -> Iterator[bytes]:
    done = 0
    for line in lines:
        yield line
        position = file.tell() if file.seekable() else done + len(line)
        has_read(position - done)
        done = position
