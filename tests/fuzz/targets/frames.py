"""Any bytes on the local channel get well-formed replies, and the same ones however the bytes are cut up."""

import asyncio

from outrider._local import HEADER, STATUSES, request_frame
from outrider_server.frontends.local._connection import Connection, Service

_ECHO = "/echo"
SEEDS = [
    request_frame(1, _ECHO, "Bearer a", "", b"hello") + request_frame(2, "/absent", "", "00-1-2-01", b""),
    request_frame(1, _ECHO, "", "", bytes(100)) + HEADER.pack(1, 0, 0) + request_frame(1, _ECHO, "", "", b"x"),
]
WORDS = [b"\n", b"\xff\xff", b"\0" * 10, _ECHO.encode(), b"\xff" * 4]


class Written(bytearray):
    write = bytearray.extend

    def is_closing(self):
        return False

    pause_reading = resume_reading = is_closing


async def _echo(message, headers):
    return repr(sorted(headers())).encode() + message


async def _replies(pieces):
    connection = Connection(Service(None, {_ECHO: _echo}, 64, 4, set()))
    connection.connection_made(written := Written())
    for piece in pieces:
        connection.data_received(piece)
    await asyncio.gather(*connection.calls.values())
    assert not connection.calls
    return written


def check(data):
    data = data[: 16 * HEADER.size]  # more frames would be spread over turns, in which calls end
    whole = asyncio.run(_replies([data]))
    assert asyncio.run(_replies([data[at : at + 3] for at in range(0, len(data), 3)])) == whole
    while whole:
        _, status, size = HEADER.unpack_from(whole)
        assert status < len(STATUSES)
        assert len(whole) >= HEADER.size + size
        del whole[: HEADER.size + size]
