"""Backups: one file that any kind of store can write and be restored from.

After the header, each frame is a length, a checksum and a piece in MessagePack. Each checksum is seeded with the one
before, and an empty frame ends the file, so no frame can be changed, moved or lost unnoticed.
"""

import os
import struct
import tempfile
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import msgspec
from xxhash import xxh3_64_intdigest

from outrider_core.engine.space import Space
from outrider_core.settings import Settings
from outrider_core.state import events
from outrider_server.errors import StartupError, StoreError
from outrider_server.filelock import sync_folder
from outrider_server.stores import name_of, open_snapshot, open_store
from outrider_server.stores.base import ArchiveRow, Chunk, Journalled, Piece, SpaceStart

MAGIC = b"outrider backup\n"
_VERSION = struct.Struct("<I")
_FRAME = struct.Struct("<QQ")

_decoder: msgspec.msgpack.Decoder[Piece] = msgspec.msgpack.Decoder(Piece)


@dataclass
class Contents:
    spaces: int = 0
    archived_tasks: int = 0

    def count(self, piece: Piece) -> None:
        self.spaces += isinstance(piece, SpaceStart)
        self.archived_tasks += isinstance(piece, ArchiveRow)

    def __str__(self) -> str:
        counts = ((self.spaces, "space"), (self.archived_tasks, "archived task"))
        return " and ".join(f"{count:,} {noun}{'' if count == 1 else 's'}" for count, noun in counts)


async def back_up(location: str, path: Path) -> Contents:
    """The file appears whole or not at all, and only its owner can read it."""
    if os.path.lexists(path):
        raise StartupError(f"{path} already exists, and a backup never overwrites")
    snapshot = open_snapshot(location)
    try:
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".outrider-", suffix=".partial") as file:
            contents = await _write(file, snapshot.pieces())
            file.flush()
            os.fsync(file.fileno())
            os.link(file.name, path)  # unlike a rename, it fails if the name has been taken meanwhile
    finally:
        await snapshot.close()
    sync_folder(path.parent)
    return contents


async def _write(file: IO[bytes], pieces: AsyncIterator[Piece]) -> Contents:
    file.write(MAGIC + _VERSION.pack(events.FORMAT_VERSION))
    contents, checksum = Contents(), events.FORMAT_VERSION
    async for piece in pieces:
        contents.count(piece)
        frame = msgspec.msgpack.encode(piece)
        checksum = xxh3_64_intdigest(frame, checksum)
        file.writelines((_FRAME.pack(len(frame), checksum), frame))
    file.write(_FRAME.pack(0, xxh3_64_intdigest(b"", checksum)))
    return contents


async def restore(path: Path, location: str, replace: bool) -> Contents:
    """The store is not touched until the whole backup has been verified."""
    if location == "memory":
        raise StartupError("a `memory` store would be gone as soon as it was restored")
    contents = verify(path)

    async def pieces() -> AsyncIterator[Piece]:
        for piece in _read(path):
            yield piece

    store = await open_store(location, restoring=True)
    try:
        if not replace and await store.spaces():
            raise StartupError(f"the store {name_of(location)} holds data; pass --replace to lose all of it")
        await store.replace(pieces())
    finally:
        await store.close()
    return contents


def verify(path: Path) -> Contents:
    """Loads every space, and every archived task, as a sidecar would."""
    contents, settings = Contents(), Settings()
    space = Space("", settings)
    for piece in _read(path):
        contents.count(piece)
        try:
            match piece:
                case SpaceStart(name, checkpointed):
                    space = Space(name, settings)
                case Chunk(records):
                    space.restore(records, checkpointed.revision, checkpointed.clock)
                case Journalled(position, journalled):
                    space.replay(journalled, position.revision, position.clock)
                case ArchiveRow(records=records):
                    Space(space.name, settings).restore(records, 0, 0.0)
        except Exception as error:
            raise StoreError(f"space {space.name!r} of the backup {path} does not load: {error!r}") from error
    return contents


def _read(path: Path) -> Iterator[Piece]:
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size

        def take(count: int) -> bytes:
            if count > size - file.tell():
                raise StoreError(f"the backup {path} is damaged: it ends too soon")
            return file.read(count)

        if file.read(len(MAGIC)) != MAGIC:
            raise StoreError(f"{path} is not a file that `outrider backup` wrote")
        (version,) = _VERSION.unpack(take(_VERSION.size))
        if version > events.FORMAT_VERSION:
            raise StoreError(
                f"the backup {path} is in format {version}, and this release reads up to {events.FORMAT_VERSION}; "
                "upgrade Outrider"
            )
        checksum = version
        while True:
            length, expected = _FRAME.unpack(take(_FRAME.size))
            checksum = xxh3_64_intdigest(frame := take(length), checksum)
            if checksum != expected:
                raise StoreError(f"the backup {path} is damaged: a checksum fails before byte {file.tell():,}")
            if not frame:
                return
            yield _decoder.decode(frame)
