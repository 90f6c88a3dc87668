from outrider_server.cli._output import fail


def parse_labels(given: list[str] | None) -> dict[str, str]:
    if bad := [label for label in given or () if "=" not in label]:
        fail(f"--label takes NAME=VALUE, not {bad[0]!r}")
    return dict(label.split("=", 1) for label in given or ())
