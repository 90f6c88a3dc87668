"""Runs one target under atheris: `python -m tests.fuzz.run TARGET CORPUS [libFuzzer's flags]`. See tools/fuzz.sh."""

import importlib
import sys
from pathlib import Path

import atheris


def main(name, corpus, *flags):
    with atheris.instrument_imports(include=["outrider_core", "outrider_server"]):
        target = importlib.import_module(f"tests.fuzz.targets.{name}")
    for number, seed in enumerate(target.SEEDS):
        Path(corpus, f"seed-{number}").write_bytes(seed)
    dictionary = Path(corpus).with_suffix(".dict")
    dictionary.write_text("".join('"' + "".join(f"\\x{byte:02x}" for byte in word) + '"\n' for word in target.WORDS))
    atheris.Setup([name, corpus, f"-dict={dictionary}", "-max_len=4096", *flags], target.check)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
