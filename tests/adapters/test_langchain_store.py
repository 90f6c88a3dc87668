import asyncio
import threading

import pytest
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.store.memory import InMemoryStore

from outrider import Conflict
from outrider.adapters.langchain import OutriderStore

pytestmark = pytest.mark.integration

PLACE = (("team",), "count")


@pytest.fixture
def store(task):
    return OutriderStore(task.agent("coder"))


def side_by_side(store, *nodes):
    builder = StateGraph(MessagesState)
    for number, node in enumerate(nodes):
        builder.add_node(f"node{number}", node).add_edge(START, f"node{number}")
    return builder.compile(store=store)


@pytest.mark.parametrize("kind", ["nodes", "tools"])
def test_of_two_that_read_the_same_version_only_one_writes(store, kind):
    store.put(*PLACE, {"n": 0})
    both_read, conflicts = threading.Barrier(2, timeout=10), []

    def add() -> str:
        """Adds one."""
        seen = store.get(*PLACE).value["n"]
        both_read.wait()
        try:
            store.put(*PLACE, {"n": seen + 1})
        except Conflict as conflict:
            conflicts.append(conflict.current.value)
        return ""

    nodes = [lambda state: add() or {}] * 2 if kind == "nodes" else [ToolNode([add])]
    calls = [{"name": "add", "args": {}, "id": id} for id in "ab"]
    side_by_side(store, *nodes).invoke({"messages": [AIMessage("", tool_calls=calls)]})
    assert conflicts == [{"n": 1}]


async def test_parallel_async_nodes_conflict_too(store):
    both_read = asyncio.Barrier(2)

    async def write(state, *, store):
        await store.aget(*PLACE)
        await both_read.wait()
        await store.aput(*PLACE, {"n": 1})

    with pytest.raises(Conflict):
        await side_by_side(store, write, write).ainvoke({"messages": []})


async def test_update_loses_nothing(store):
    async def add(state):
        await store.aupdate(*PLACE, lambda value: {"n": value.get("n", 0) + 1})

    await side_by_side(store, *[add] * 10).ainvoke({"messages": []})
    assert store.update(*PLACE, dict) == {"n": 10}


def test_a_node_may_not_replace_or_delete_what_it_has_not_read(store):
    store.put(*PLACE, {"n": 1})
    for blind in (lambda state: store.put(*PLACE, {"n": 2}), lambda state: store.delete(*PLACE)):
        with pytest.raises(Conflict):
            side_by_side(store, blind).invoke({"messages": []})
    side_by_side(store, lambda state: store.put(*PLACE, {"n": 1})).invoke({"messages": []})
    side_by_side(store, lambda state: store.search(("team",)) and store.delete(*PLACE)).invoke({"messages": []})
    assert store.get(*PLACE) is None


def test_searches_answer_as_langgraphs_own_store_does(store, task):
    answers = []
    for each in (store, InMemoryStore()):
        for number, namespace in enumerate([("a",), ("a", "b"), ("a", "c"), ("a/b",), ("ab", "%2F")]):
            each.put(namespace, "k/1", {"n": number})
        found = [each.search(("a",), filter={"n": {"$gt": 0}}), each.search(("ab",)), each.search(("a",), offset=2)]
        items = [[(item.namespace, item.key, item.value) for item in items] for items in found]
        answers.append((items, each.list_namespaces(), each.list_namespaces(suffix=("b",), max_depth=1)))
    assert answers[0] == answers[1]
    assert task.board.get("store/a/b/k%2F1").writer == "coder"


def test_the_spaces_board_outlives_the_task_and_a_ttl_is_in_minutes(sidecar, task):
    OutriderStore(task.agent("coder"), space=True).put(*PLACE, {"n": 1}, ttl=2)
    task.finish()
    assert 100 < sidecar.board.get("store/team/count").expires_in <= 120
