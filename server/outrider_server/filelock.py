import fcntl
import os
from pathlib import Path
from typing import BinaryIO

from outrider_server.errors import StartupError


def lock_beside(path: Path) -> BinaryIO:
    """Claims a store or socket for this process, until the returned file is closed."""
    if os.path.isdir(path):
        raise StartupError(f"cannot use {path}: it is a directory")
    try:
        file = path.with_name(path.name + ".lock").open("a+b", buffering=0)
    except OSError as error:
        raise StartupError(f"cannot use {path}: {error.strerror}") from None
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise StartupError(f"{path} is in use by another sidecar") from None
    except OSError as error:
        file.close()
        raise StartupError(f"cannot lock {path}: {error.strerror}; use a local disk") from None
    return file


def sync_folder(path: Path) -> None:
    """Makes a new name in it durable."""
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
