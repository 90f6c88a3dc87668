"""The flags with which `resolve` adds to a task's limits, and the reading of amounts, which `limits` shares."""

from typing import Annotated, Any

import typer

from outrider_server.cli._figures import micros_of
from outrider_server.cli._output import fail


def flag(name: str, help: str, **more: Any) -> Any:
    return typer.Option(f"--{name}", envvar=f"OUTRIDER_{name.upper().replace('-', '_')}", help=help, **more)


def _adding(name: str, what: str, **more: Any) -> Any:
    return flag(f"add-{name}", f"Add this to the task's limit of {what}.", **more)


AddCost = Annotated[str | None, _adding("cost", "money, in whole units: 5 or 0.25", metavar="MONEY")]
AddCostMicros = Annotated[int | None, _adding("cost-micros", "money, in millionths", min=0)]
AddTokens = Annotated[int | None, _adding("tokens", "tokens", min=0)]
AddTurns = Annotated[int | None, _adding("turns", "turns", min=0)]
AddToolCalls = Annotated[int | None, _adding("tool-calls", "tool calls", min=0)]
AddTime = Annotated[float | None, _adding("time", "running time, in seconds", min=0)]


def given(cost_flag: str, cost: str | None, **amounts: float | None) -> dict[str, Any]:
    """Those that were given, with money in millionths."""
    if cost is not None:
        if amounts.get("cost_micros") is not None:
            fail(f"give {cost_flag} or {cost_flag}-micros, not both")
        amounts["cost_micros"] = micros_of(cost_flag, cost)
    return {name: amount for name, amount in amounts.items() if amount is not None}
