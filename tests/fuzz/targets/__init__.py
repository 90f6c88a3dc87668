"""One module for each thing that we parse ourselves.

Each has `check(data)`, which must hold for any bytes; `SEEDS` to start from; and `WORDS` worth splicing in.
"""

NAMES = ("conditions", "config", "transcripts", "detectors", "wire", "frames")
