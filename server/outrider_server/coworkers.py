"""What the hook and the MCP server must agree on, since a coding agent may use both. The hook needs it to load fast."""

import os
import sys

# Coding agents have a task each, and mail stays within a task, so they meet in this one.
TEAM_TASK = "team"


def key_of_file(path: str, folder: str) -> str:
    """One key for every spelling of a file, and another for the same file in another worktree."""
    resolved = os.path.realpath(os.path.join(folder, os.path.expanduser(path)))
    if sys.platform == "darwin":  # whose disks ignore case, and how accents are composed
        from unicodedata import normalize

        resolved = normalize("NFC", resolved).lower()
    return resolved.encode(errors="backslashreplace").decode()


def name_of_process(pid: int) -> str:
    """The name that an agent program's MCP server goes by, which that program's hooks take for their own."""
    return f"process-{pid}-on-{os.uname().nodename}"  # containers that share a sidecar reuse process ids
