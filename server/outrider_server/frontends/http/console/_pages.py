"""The console's files. They are read once, so a request's path never reaches the file system."""

from functools import partial
from pathlib import Path

from aiohttp import web

_FOLDER = Path(__file__).with_name("static")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def routes() -> list[web.RouteDef]:
    files = {f"/{path.relative_to(_FOLDER).as_posix()}": path for path in _FOLDER.rglob("*") if path.suffix in _TYPES}
    files["/"] = files.pop("/index.html")
    return [web.get(url, partial(_send, path.read_bytes(), _TYPES[path.suffix])) for url, path in files.items()]


async def _send(content: bytes, content_type: str, _: web.Request) -> web.Response:
    return web.Response(body=content, content_type=content_type, charset="utf-8")
