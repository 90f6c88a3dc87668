"""The 23 agents, each a script where a real one would call a model. `python agents.py ADDRESS` runs a replica."""

import asyncio
import re
import sys
from collections.abc import Callable
from itertools import combinations, pairwise
from typing import Any

from outrider import AsyncClient

Payload = dict[str, Any]

TOKENS_PER_PAGE = 1_000
INTENTS = {"Invoice": "INVOICE", "Contract": "CONTRACT", "Letter": "LETTER"}


def names(text: str) -> list[str]:
    return [name for name in re.findall(r"\b[A-Z]{4,}\b", text) if name != "PAID"]


def numbers(text: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", text)]


def merge(doc: Payload) -> Payload:
    terms = doc.get("terms", [])
    return {
        "mentions": doc.get("parties", []) + [name for term in terms for name in term["parties"]],
        "amounts": doc.get("lines", []) + [amount for term in terms for amount in term["amounts"]],
    }


def review(doc: Payload) -> Payload:
    return {"approved": doc["facts_ok"] and doc["format_ok"]}


# Agents that work alone, from the payload to what they add to it.
SOLO: dict[str, Callable[[Payload], Payload]] = {
    "intake": lambda doc: {"format": doc["file"].rpartition(".")[2], "pages": doc["sheets"] if doc["text"] else 0},
    "language_detector": lambda doc: {"language": "de" if "Rechnung" in doc["text"] else "en"},
    "translator": lambda doc: {"text": doc["text"].replace("Rechnung", "Invoice")},
    "clause_splitter": lambda doc: {"clauses": doc["text"].split(". ")},
    "letter_reader": lambda doc: {"parties": names(doc["text"])},
    "merger": merge,
    "normaliser": lambda doc: {"mentions": [name.title() for name in doc["mentions"]]},
    "entity_linker": lambda doc: {"entities": sorted(set(doc["mentions"]))},
    "relation_miner": lambda doc: {"relations": list(combinations(doc["entities"], 2))},
    "quick_miner": lambda doc: {"relations": list(pairwise(doc["entities"]))},
    "graph_builder": lambda doc: {"graph": [f"{one} -- {other}" for one, other in doc["relations"]]},
    "reviewer": review,
    "senior_reviewer": review,
    "repairer": lambda doc: {"smudges": doc["smudges"] - 1},
    "publisher": lambda doc: {"summary": f"{' and '.join(doc['entities'])}: {sum(doc['amounts'])}"},
}

# Agents that work side by side, so each keeps to keys of its own.
BRANCHES: dict[str, Callable[[Payload], Payload]] = {
    "table_reader": lambda doc: {"lines": numbers(doc["text"])},
    "stamp_reader": lambda doc: {"paid": "PAID" in doc["text"]},
    "party_reader": lambda doc: {"parties": names(doc["text"])},
    "fact_checker": lambda doc: {"facts_ok": doc["smudges"] == 0},
    "format_checker": lambda doc: {"format_ok": bool(doc["entities"])},
}


def signed(step: Any, result: Payload) -> Payload:
    """Adds this stage to the document's trail, where a step that counted twice would show."""
    return {**result, "trail": [*step.payload.get("trail", []), step.stage]}


async def solo(step: Any) -> Any:
    return step.done(signed(step, SOLO[step.name](step.payload)))


async def branch(step: Any) -> Any:
    return step.done(BRANCHES[step.name](step.payload))


async def ocr(step: Any) -> Any:
    # An earlier attempt may have paid for the pages before it died.
    paid = (await step.task.status()).tokens_spent
    await step.charge(tokens=max(step.payload["pages"] * TOKENS_PER_PAGE - paid, 0))
    return step.done(signed(step, {"scanned": True}))


async def intent_classifier(step: Any) -> Any:
    return step.done(signed(step, {}), stage=INTENTS.get(step.payload["text"].split()[0], "REJECTED"))


async def clause_reader(step: Any) -> Any:
    return step.done({"parties": names(step.item), "amounts": numbers(step.item)})


HANDLERS = {
    **dict.fromkeys(SOLO, solo),
    **dict.fromkeys(BRANCHES, branch),
    "ocr": ocr,
    "intent_classifier": intent_classifier,
    "clause_reader": clause_reader,
}


def register(sidecar: AsyncClient) -> None:
    for name, handler in HANDLERS.items():
        sidecar.worker(name, concurrency=32)(handler)


async def main(address: str) -> None:
    async with AsyncClient(address) as sidecar:
        register(sidecar)
        await sidecar.run_workers()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
