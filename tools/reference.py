"""Writes docs/api.md from the comments in proto/. With --check it changes nothing, and fails if the page is stale."""

import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorSet

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs/api.md"
# Field numbers in descriptor.proto, by which a comment says what it belongs to.
MESSAGES, ENUMS, SERVICES, MEMBERS, ONEOFS = 4, 5, 6, 2, 8
# A field that this many requests or responses have, word for word, is described once.
COMMON_FROM = 8

INTRODUCTION = """# API reference

Generated from [`proto/outrider/v1/`](../proto/outrider/v1) by `make proto`. A method's path is \
`/outrider.v1.SERVICE/METHOD`. [The gRPC contract](grpc.md) explains statuses, retries and batches.

CI runs `buf lint`, and `buf breaking` against `proto/baseline.binpb`, the contract as last released. \
At a release, refresh that with `buf build --exclude-source-info -o proto/baseline.binpb`."""


def read_contract():
    protos = sorted(str(path.relative_to(ROOT / "proto")) for path in (ROOT / "proto").rglob("*.proto"))
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "descriptors.bin"
        options = ["-Iproto", "--include_source_info", f"--descriptor_set_out={out}"]
        subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *options, *protos], cwd=ROOT, check=True)
        files = FileDescriptorSet.FromString(out.read_bytes()).file
    return sorted(files, key=lambda file: (not file.service, file.name))


def comments_of(file):
    """Each comment by its path, as one line for each paragraph."""
    return {
        tuple(place.path): "\n\n".join(
            " ".join(paragraph.split())
            for paragraph in (place.leading_comments + place.trailing_comments).split("\n\n")
        )
        for place in file.source_code_info.location
    }


def short(type_name):
    return type_name.rpartition(".")[2]


def link(name):
    return f"[{name}](#{name.lower()})"


def type_of(field, message):
    for entry in message.nested_type:
        if entry.options.map_entry and entry.name == short(field.type_name):
            return "map of " + " to ".join(type_of(part, entry) for part in entry.field)
    scalar = FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()
    label = "repeated " if field.label == field.LABEL_REPEATED else "optional " if field.proto3_optional else ""
    return label + (link(short(field.type_name)) if field.type_name else scalar)


def rows_of(message, path, comments):
    for index, field in enumerate(message.field):
        kind, meaning = type_of(field, message), comments[*path, MEMBERS, index]
        if field.HasField("oneof_index") and not field.proto3_optional:
            kind += f", one of `{message.oneof_decl[field.oneof_index].name}`"
        yield f"`{field.name}`", kind, meaning


def notes_of(message, path, comments):
    notes = [comments[path]]
    for index, oneof in enumerate(message.oneof_decl):
        if note := comments.get((*path, ONEOFS, index)):
            notes.append(f"`{oneof.name}`: {note}")
    return " ".join(filter(None, notes))


def table(heading, rows):
    cells = [[cell.replace("|", r"\|").replace("\n\n", " ") for cell in row] for row in (heading, *rows)]
    lines = ["| " + " | ".join(row) + " |" for row in cells]
    return "\n".join([lines[0], "|---" * len(heading) + "|", *lines[1:]]) if rows else ""


class Reference:
    def __init__(self, files):
        self.files = files
        self.comments = {file.name: comments_of(file) for file in files}
        self.rows, self.notes = {}, {}
        for file in files:
            for index, message in enumerate(file.message_type):
                described = message, (MESSAGES, index), self.comments[file.name]
                self.rows[message.name], self.notes[message.name] = list(rows_of(*described)), notes_of(*described)
        methods = [method for file in files for service in file.service for method in service.method]
        self.envelopes = {short(name) for method in methods for name in (method.input_type, method.output_type)}
        counts = Counter(row for name in sorted(self.envelopes) for row in self.rows[name])
        # Where a name has several frequent meanings, only the commonest can go without saying.
        by_name = {row[0]: row for row, count in reversed(counts.most_common()) if count >= COMMON_FROM}
        self.common = sorted(by_name.values())

    def blocks(self):
        yield INTRODUCTION
        services = [service for file in self.files for service in file.service]
        index = [(link(each.name), ", ".join(link(method.name) for method in each.method)) for each in services]
        yield table(("Service", "Methods"), index)
        yield "## Common fields"
        yield "Each method names those that it takes and gives."
        yield table(("Field", "Type", "Meaning"), self.common)
        for file in self.files:
            yield from self.services(file)
        yield "## Types"
        for file in self.files:
            yield from self.types(file)

    def services(self, file):
        comments = self.comments[file.name]
        for index, service in enumerate(file.service):
            yield f"## {service.name}"
            yield comments[SERVICES, index]
            for position, method in enumerate(service.method):
                yield f"### {method.name}"
                yield comments[SERVICES, index, MEMBERS, position]
                yield from self.method(method)

    def method(self, method):
        sentences, rows = [], []
        for verb, side, name, streams in (
            ("Takes", "in", short(method.input_type), method.client_streaming),
            ("Gives", "out", short(method.output_type), method.server_streaming),
        ):
            common = ", ".join(row[0] for row in self.rows[name] if row in self.common)
            sentences.append(f"{verb} {'a stream of ' * streams}`{name}`{common and f' ({common})'}.")
            sentences.append(self.notes[name])
            rows += [(side, *row) for row in self.rows[name] if row not in self.common]
        yield " ".join(filter(None, sentences))
        yield table(("", "Field", "Type", "Meaning"), rows)

    def types(self, file):
        comments = self.comments[file.name]
        for message in file.message_type:
            if message.name not in self.envelopes:
                yield f"### {message.name}"
                yield self.notes[message.name]
                yield from self.fields(self.rows[message.name])
        for index, enum in enumerate(file.enum_type):
            yield f"### {enum.name}"
            yield comments[ENUMS, index]
            rows = [
                (f"`{value.name}`", str(value.number), comments[ENUMS, index, MEMBERS, position])
                for position, value in enumerate(enum.value)
            ]
            yield table(("Value", "Number", "Meaning"), rows)

    def fields(self, rows):
        """Fields that only wrap a method's request or response, as in a batch, are listed in a line."""
        wrappers = {row: method[1] for row in rows if (method := re.fullmatch(r"See (\w+)\.", row[2]))}
        yield table(("Field", "Type", "Meaning"), [row for row in rows if row not in wrappers])
        if wrappers:
            links = (f"[{row[0]}](#{method.lower()})" for row, method in wrappers.items())
            yield f"A field for each method: {', '.join(links)}."


def main():
    page = "\n\n".join(filter(None, Reference(read_contract()).blocks())) + "\n"
    if "--check" not in sys.argv:
        PAGE.write_text(page, encoding="utf-8")
    elif not PAGE.exists() or PAGE.read_text(encoding="utf-8") != page:
        sys.exit("Out of date; run `make proto`: docs/api.md")


if __name__ == "__main__":
    main()
