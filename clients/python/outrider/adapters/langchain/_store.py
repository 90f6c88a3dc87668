import asyncio
import threading
import weakref
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import Any, TypeVar, cast
from urllib.parse import unquote

from langchain_core.runnables import ensure_config
from langgraph.store.base import BaseStore, GetOp, Item, ListNamespacesOp, Op, PutOp, Result, SearchItem, SearchOp
from langgraph.store.memory import InMemoryStore

from outrider import _coroutines, _wire
from outrider._async.board import AsyncBoard
from outrider.adapters._shared.board import board_of
from outrider.adapters._shared.memory import Recent
from outrider.adapters._shared.reporter import AnyAgent
from outrider.errors import Conflict
from outrider.models import Entry

_Item = TypeVar("_Item", bound=Item)
_Value = dict[str, Any]

_ROOT = "store/"
_MOST_VERSIONS = 100_000


class OutriderStore(BaseStore):
    """A LangGraph store on the task's board, or with `space=True` on the space's.

    `put` and `delete` raise `Conflict` unless the item is as this node last read it, or absent if it read none.
    """

    supports_ttl = True

    def __init__(self, agent: AnyAgent, *, space: bool = False, timeout: float = 30.0) -> None:
        _wire.positive("timeout", timeout)
        self._boards = {blocks: board_of(agent, blocks, timeout, space) for blocks in (False, True)}
        self._versions: weakref.WeakKeyDictionary[object, Recent[tuple[object, str], int]] = weakref.WeakKeyDictionary()

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return [_coroutines.run(self._apply(op, self._boards[True])) for op in ops]

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return [await self._apply(op, self._boards[False]) for op in ops]

    def update(self, namespace: tuple[str, ...], key: str, change: Callable[[_Value], _Value]) -> _Value:
        """Writes `change(value)`, or `change({})` if the item is absent, and tries again if another wrote first."""
        return _coroutines.run(self._update(namespace, key, change, self._boards[True]))

    async def aupdate(self, namespace: tuple[str, ...], key: str, change: Callable[[_Value], _Value]) -> _Value:
        return await self._update(namespace, key, change, self._boards[False])

    async def _update(
        self, namespace: tuple[str, ...], key: str, change: Callable[[_Value], _Value], board: AsyncBoard
    ) -> _Value:
        InMemoryStore().put(namespace, key, {})  # it checks the namespace
        path = _path(*namespace, key)
        while True:
            old = await board.get(path)
            try:
                value, version, ttl = (old.value, old.version, old.expires_in) if old else ({}, None, None)
                entry = await board.put(path, change(value), if_version=version, ttl=ttl)
            except Conflict:
                continue
            self._saw(path, entry.version)
            return dict(entry.value)

    def _reader(self) -> tuple[Recent[tuple[object, str], int], object]:
        """A read vouches only for writes by the same thread or asyncio task, in the same run of a node or tool."""
        try:
            strand: object = asyncio.current_task() or threading.current_thread()
        except RuntimeError:
            strand = threading.current_thread()
        config = ensure_config()
        run = config["metadata"].get("langgraph_checkpoint_ns"), getattr(config.get("callbacks"), "parent_run_id", None)
        return self._versions.setdefault(strand, Recent(_MOST_VERSIONS)), run

    def _saw(self, path: str, version: int) -> None:
        versions, run = self._reader()
        versions[run, path] = version

    async def _apply(self, op: Op, board: AsyncBoard) -> Result:
        if isinstance(op, GetOp):
            entry = await board.get(path := _path(*op.namespace, op.key))
            self._saw(path, entry.version if entry else 0)
            return _item(Item, entry) if entry else None
        if isinstance(op, PutOp):
            await self._write(op, board)
            return None
        return await self._search(op, board)

    async def _write(self, op: PutOp, board: AsyncBoard) -> None:
        path, (versions, run) = _path(*op.namespace, op.key), self._reader()
        read = versions.get((run, path))
        try:
            if op.value is None:
                await board.delete(path, if_version=read or 0)
                self._saw(path, 0)
            else:
                ttl = None if op.ttl is None else op.ttl * 60  # LangGraph counts minutes
                self._saw(path, (await board.put(path, dict(op.value), if_version=read or None, ttl=ttl)).version)
        except Conflict as conflict:
            # A node that runs again, after an interrupt, may repeat a write that depended on no read.
            if read is not None or not conflict.current or conflict.current.value != op.value:
                raise
            self._saw(path, conflict.current.version)

    async def _search(self, op: SearchOp | ListNamespacesOp, board: AsyncBoard) -> Result:
        """LangGraph's own store does the matching, so that filters and wildcards mean the same."""
        prefix = _path(*op.namespace_prefix, "") if isinstance(op, SearchOp) else _ROOT
        listed = sorted(await board.list(prefix), key=lambda entry: _place(entry.key))
        entries = {entry.key: entry for entry in listed if isinstance(entry.value, dict)}
        copy = InMemoryStore()
        copy.batch([PutOp(*_place(path), entry.value) for path, entry in entries.items() if _place(path)[0]])
        (found,) = copy.batch([op])
        if isinstance(op, ListNamespacesOp):
            return found
        matches = [entries[_path(*item.namespace, item.key)] for item in cast(list[SearchItem], found)]
        for entry in matches:
            self._saw(entry.key, entry.version)
        return [_item(SearchItem, entry) for entry in matches]


def _path(*labels: str) -> str:
    return _ROOT + "/".join(label.replace("%", "%25").replace("/", "%2F") for label in labels)


def _place(path: str) -> tuple[tuple[str, ...], str]:
    *namespace, key = map(unquote, path.removeprefix(_ROOT).split("/"))
    return tuple(namespace), key


def _item(kind: type[_Item], entry: Entry) -> _Item:
    (namespace, key), at = _place(entry.key), datetime.fromtimestamp(entry.written_at, UTC)
    return kind(namespace=namespace, key=key, value=entry.value, created_at=at, updated_at=at)
