"""Runs one target under atheris: `python -m tests.fuzz.run TARGET CORPUS [libFuzzer's flags]`. See tools/fuzz.sh."""

import importlib
import sys
from pathlib import Path

import atheris

# Tracing Python is slow, so these two leave out the rules behind them. Native code is always traced.
TRACED = {"transcripts": ["outrider_server"], "wire": ["tests"]}
# Long inputs from the start, and quick inputs more often than slow ones.
FLAGS = ["-max_len=4096", "-len_control=0", "-entropic_scale_per_exec_time=1"]


def main(name, corpus, *flags):
    with atheris.instrument_imports(include=TRACED.get(name, ["outrider_core", "outrider_server"])):
        target = importlib.import_module(f"tests.fuzz.targets.{name}")
    for number, seed in enumerate(target.SEEDS):
        Path(corpus, f"seed-{number}").write_bytes(seed)
    dictionary = Path(corpus).with_suffix(".dict")
    dictionary.write_text("".join('"' + "".join(f"\\x{byte:02x}" for byte in word) + '"\n' for word in target.WORDS))
    atheris.Setup([name, corpus, f"-dict={dictionary}", *FLAGS, *flags], target.check)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
