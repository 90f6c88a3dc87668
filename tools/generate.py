"""Writes the generated code: gRPC stubs from proto/, and the sync client from the async one.

With --check it changes nothing, and fails if what is committed has drifted or a field has no comment.
"""

import filecmp
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import unasync
from google.protobuf.descriptor_pb2 import FileDescriptorSet

ROOT = Path(__file__).resolve().parent.parent
CLIENT = ROOT / "clients/python/outrider"
GENERATED = ("v1", "_sync")
CLASSES = (
    "Agent",
    "Approval",
    "Board",
    "Client",
    "Escalation",
    "Hold",
    "Lock",
    "ReceivedMessage",
    "Step",
    "Task",
    "Worker",
)
SYNC_NAMES = {
    "_async": "_sync",
    "aio": "blocking",
    **{f"Async{name}": name for name in CLASSES},
}


def write_stubs(out: Path) -> None:
    protos = sorted(str(path.relative_to(ROOT / "proto")) for path in (ROOT / "proto").rglob("*.proto"))
    descriptors = out / "descriptors.bin"
    outputs = [f"--{kind}_out={out}" for kind in ("python", "grpc_python")]
    outputs += [f"--{kind}_out=quiet:{out}" for kind in ("mypy", "mypy_grpc")]
    plugins = [f"--plugin={Path(sys.executable).parent}/protoc-gen-{name}" for name in ("mypy", "mypy_grpc")]
    described = [f"--descriptor_set_out={descriptors}", "--include_source_info"]
    protoc = [sys.executable, "-m", "grpc_tools.protoc", "-Iproto"]
    subprocess.run([*protoc, *plugins, *outputs, *described, *protos], cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
    (out / "outrider/v1/__init__.py").write_text('"""Generated from proto/ by `make proto`."""\n')
    if bare := uncommented(FileDescriptorSet.FromString(descriptors.read_bytes())):
        sys.exit("No comment on: " + ", ".join(bare))


def uncommented(descriptors: FileDescriptorSet) -> list[str]:
    """The fields, enum values and methods that have no comment, as FILE:LINE."""
    messages, enums, services, members = 4, 5, 6, 2  # field numbers in descriptor.proto
    return [
        f"{file.name}:{place.span[0] + 1}"
        for file in descriptors.file
        for place in file.source_code_info.location
        if len(place.path) == 4 and place.path[0] in (messages, enums, services) and place.path[2] == members
        if not (place.leading_comments or place.trailing_comments)
    ]


def write_sync_client(out: Path) -> None:
    target = out / "outrider/_sync"
    sources = [str(path) for path in sorted((CLIENT / "_async").glob("*.py"))]
    unasync.unasync_files(sources, [unasync.Rule(f"{CLIENT}/_async/", f"{target}/", SYNC_NAMES)])
    for path in target.glob("*.py"):
        path.write_text(f"# Generated from _async/{path.name} by `make proto`.\n{path.read_text()}")


def drifted(fresh: Path, committed: Path) -> list[str]:
    names = sorted({path.name for folder in (fresh, committed) for path in folder.glob("*.py*")})
    _, different, missing = filecmp.cmpfiles(fresh, committed, names, shallow=False)
    return [f"{committed.name}/{name}" for name in different + missing]


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch)
        write_stubs(out)
        write_sync_client(out)
        if "--check" in sys.argv:
            if stale := [name for part in GENERATED for name in drifted(out / "outrider" / part, CLIENT / part)]:
                sys.exit("Out of date; run `make proto`: " + ", ".join(stale))
            return
        for part in GENERATED:
            shutil.rmtree(CLIENT / part, ignore_errors=True)
            shutil.copytree(out / "outrider" / part, CLIENT / part)


if __name__ == "__main__":
    main()
