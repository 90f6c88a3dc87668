"""What passes between a hook's process and `guard`."""

from typing import Literal

from msgspec import Struct


class Event(Struct):
    kind: Literal["start", "prompt", "before", "after", "stop", "end", "other"]
    session: str
    helper: str  # a sub-agent's id
    process: str  # the name of the same program's MCP server
    tool: str
    call: str
    text: str  # the prompt, the call's arguments or its result
    failed: bool | None
    files: dict[str, str]  # the key of each file that the call reads or edits, with a digest of it as it is now
    is_edit: bool
    takes_advice: bool
    # These are the variables OUTRIDER_SPACE and so on.
    space: str
    agent: str
    task: str
    run: str
    lease: str

    @property
    def main_name(self) -> str:
        return self.agent or f"session-{self.session}"

    @property
    def own_task(self) -> str:
        return self.run or self.task or self.session

    @property
    def name(self) -> str:
        return f"{self.main_name}+{self.helper}" if self.helper else self.main_name


class Answer(Struct):
    denial: str = ""  # why the call may not be made
    stop: str = ""  # why the agent should end its turn
    advice: str = ""  # for the model
    warning: str = ""  # for the person
