"""The events of each program, with the fields that its manual gives, and how it reads a hook's reply."""

import itertools


class ClaudeCode:
    before, after, ending, prompting, shell = "PreToolUse", "PostToolUse", "Stop", "UserPromptSubmit", "Bash"

    def __init__(self, run_hook, id, folder, helper=None, **variables):
        self._run_hook, self._variables, self._numbers, self.folder = run_hook, variables, itertools.count(), folder
        self._common = {"session_id": id, "cwd": str(folder), "transcript_path": "/absent"}
        self._common |= {"agent_id": helper, "agent_type": "general"} if helper else {}
        self.replies = []

    def send(self, name, **fields):
        self.replies.append(self._run_hook({**self._common, "hook_event_name": name, **fields}, **self._variables))
        return self.replies[-1]

    def identified(self):
        return {"tool_use_id": f"toolu_{next(self._numbers)}", "permission_mode": "default"}

    def denial_in(self, reply):
        specific = reply.get("hookSpecificOutput", {})
        assert specific.get("hookEventName", self.before) == self.before
        return specific["permissionDecisionReason"] if specific.get("permissionDecision") == "deny" else None

    def use(self, tool, arguments, work):
        """Returns why the call was denied, or else makes it."""
        call = {"tool_name": tool, "tool_input": arguments, **self.identified()}
        if denial := self.denial_in(self.send(self.before, **call)):
            return denial
        self.finish(call, work())
        return None

    def finish(self, call, output):
        if output.startswith("error"):
            self.send("PostToolUseFailure", **call, error=output)
        else:
            self.send(self.after, **call, tool_response={"stdout": output, "stderr": ""})

    def editing(self, path, text):
        return "Edit", {"file_path": str(path), "old_string": "first", "new_string": text}

    def edit(self, path, text):
        return self.use(*self.editing(path, text), lambda: f"wrote {(self.folder / path).write_text(text)} of {text}")

    def read(self, path):
        return self.use("Read", {"file_path": str(path)}, path.read_text)

    def run(self, command, output):
        return self.use(self.shell, {"command": command}, lambda: output)

    def end_turn(self):
        self.send(self.ending, stop_hook_active=False)

    def advice(self):
        return "\n".join(it.get("hookSpecificOutput", {}).get("additionalContext", "") for it in self.replies)


class Codex(ClaudeCode):
    def identified(self):
        return {"tool_use_id": f"call_{next(self._numbers)}", "turn_id": "turn", "model": "gpt-5"}

    def finish(self, call, output):
        self.send(self.after, **call, tool_response=output)

    def editing(self, path, text):
        return "apply_patch", {"command": f"*** Begin Patch\n*** Update File: {path}\n@@\n+{text}\n*** End Patch\n"}

    def read(self, path):
        return self.run(f"cat {path}", path.read_text())


class Gemini(ClaudeCode):
    before, after, ending, prompting, shell = (
        "BeforeTool",
        "AfterTool",
        "AfterAgent",
        "BeforeAgent",
        "run_shell_command",
    )

    def identified(self):
        return {"timestamp": "2026-01-01T00:00:00Z"}

    def denial_in(self, reply):
        assert "hookSpecificOutput" not in reply
        return reply["reason"] if reply.get("decision") == "deny" else None

    def finish(self, call, output):
        error = {"error": {"message": output}} if output.startswith("error") else {}
        self.send(self.after, **call, tool_response={"llmContent": output, "returnDisplay": output, **error})

    def editing(self, path, text):
        return "write_file", {"file_path": str(path), "content": text}

    def read(self, path):
        return self.use("read_file", {"file_path": str(path)}, path.read_text)


PROGRAMS = {"claude": ClaudeCode, "codex": Codex, "gemini": Gemini}
