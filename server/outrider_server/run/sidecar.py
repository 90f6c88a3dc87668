"""Starting the sidecar that a user's commands share, when none is running."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from outrider import DEFAULT_ADDRESS
from outrider_server.errors import StartupError
from outrider_server.frontends.listeners import is_loopback

_USUAL_CONSOLE = "127.0.0.1:7412"
_SOCKETS = ("unix:", "local:")
_START_SECONDS = 60.0
# Of Outrider's variables, only these are meant for a sidecar that a command starts in passing.
_PASSED_ON = ("OUTRIDER_CONFIG", "OUTRIDER_TOKENS")


class Started(NamedTuple):
    pid: int
    store: Path
    console: str


def ensure_running(address: str) -> Started | None:
    """None if one was running already, or if the address is another host's."""
    if not _is_local(address) or _answers(address):
        return None
    folder = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state").absolute() / "outrider"
    name = "outrider" if address == DEFAULT_ADDRESS else quote(address, safe="")[-200:]
    store, log = folder / f"{name}.db", folder / f"{name}.log"
    console = _USUAL_CONSOLE if address == DEFAULT_ADDRESS and not _answers(_USUAL_CONSOLE) else _free_address()
    scheme = address.partition(":")[0]
    listen = f"{scheme}:{Path(_socket_path(address)).absolute()}" if address.startswith(_SOCKETS) else address
    env = {
        name: value for name, value in os.environ.items() if not name.startswith("OUTRIDER_") and "API_KEY" not in name
    }
    env |= {name: os.path.abspath(os.environ[name]) for name in _PASSED_ON if os.environ.get(name)}
    command = [
        sys.executable,
        "-m",
        "outrider_server",
        "serve",
        "--listen",
        listen,
        "--store",
        str(store),
        "--console",
        console,
    ]
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with log.open("ab") as output:
            earlier = output.tell()
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=folder,
                env=env,
                start_new_session=True,
            )
    except OSError as error:
        raise StartupError(f"cannot keep a sidecar's store in {folder}: {error.strerror}") from None
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        has_exited, said = process.poll() is not None, log.read_bytes()[earlier:].decode(errors="replace")
        if f"the console is at http://{console}" in said and "outrider is listening" in said and not has_exited:
            return Started(process.pid, store, f"http://{console}")
        if has_exited and _answers(address):  # another command started one at the same moment
            return None
        if has_exited and "in use by another sidecar" not in said:
            raise StartupError(f"no sidecar is at {address}, and one could not be started: {said.strip()}")
        time.sleep(0.02)
    raise StartupError(f"the sidecar has not started within {_START_SECONDS:g} s; see {log}")


def _is_local(address: str) -> bool:
    host, _, port = address.rpartition(":")
    return address.startswith(_SOCKETS) or (is_loopback(host) and port.isdecimal() and 0 < int(port) < 65536)


def _socket_path(address: str) -> str:
    return address.removeprefix("unix://").removeprefix("unix:").removeprefix("local:")


def _answers(address: str) -> bool:
    try:
        if address.startswith(_SOCKETS):
            with socket.socket(socket.AF_UNIX) as probe:
                probe.connect(_socket_path(address))
        else:
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
    except OSError:
        return False
    return True


def _free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"127.0.0.1:{free.getsockname()[1]}"
