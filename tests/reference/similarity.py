"""What `outrider_core.native.similarity` computes, bit for bit."""

import math
from array import array
from collections import deque
from collections.abc import Sequence

DIMENSIONS = 384
SLOTS_PER_BUCKET = 128
SLOTS = 2 * DIMENSIONS * SLOTS_PER_BUCKET
SAMPLES = 16
SAMPLE_BYTES = 1024
FIRST_WIDE_CHARACTER = 0x2E80
MULTIPLIER = 0x9E3779B97F4A7C15
LOW_64_BITS = 2**64 - 1
LANES = 16


def vectorise(normalised: bytes) -> bytes:
    grams = set()
    for sample in _samples(normalised):
        gram = ord(" ")
        for code in map(ord, sample.decode(errors="ignore") + " "):
            gram = (gram << (16 if code < FIRST_WIDE_CHARACTER else 32) | code) & LOW_64_BITS
            grams.add(gram)

    buckets = [0] * (2 * DIMENSIONS)
    for slot in {((gram * MULTIPLIER & LOW_64_BITS) >> 32) * SLOTS >> 32 for gram in grams}:
        buckets[slot // SLOTS_PER_BUCKET] += 1

    adding, subtracting = buckets[:DIMENSIONS], buckets[DIMENSIONS:]
    weights = adding if adding == subtracting else [a - b for a, b in zip(adding, subtracting, strict=True)]
    scale = 1 / math.sqrt(sum(weight * weight for weight in weights))
    return array("f", [weight * scale for weight in weights]).tobytes()


def _samples(text: bytes) -> list[bytes]:
    if len(text) <= SAMPLES * SAMPLE_BYTES:
        return [text]
    starts = (sample * (len(text) - SAMPLE_BYTES) // (SAMPLES - 1) for sample in range(SAMPLES))
    return [text[start : start + SAMPLE_BYTES] for start in starts]


def unit(floats: Sequence[float]) -> bytes:
    largest = max(map(abs, floats))
    scaled = [value / largest for value in floats]
    squares = 0.0
    for value in scaled:  # sum() compensates for rounding from Python 3.12 on
        squares += value * value
    return array("f", [value / math.sqrt(squares) for value in scaled]).tobytes()


def cosine(a: bytes, b: bytes) -> float:
    # Storing into an array("f") rounds each step to float32.
    products = array("f", [x * y for x, y in zip(array("f", a), array("f", b), strict=True)])
    lanes = array("f", [0.0] * LANES)
    for position, product in enumerate(products):
        lanes[position % LANES] += product
    for half in (8, 4, 2, 1):
        for lane in range(half):
            lanes[lane] += lanes[lane + half]
    return min(max(lanes[0], -1.0), 1.0)


class Window:
    def __init__(self, capacity: int) -> None:
        self._vectors: deque[bytes] = deque(maxlen=capacity)

    def __len__(self) -> int:
        return len(self._vectors)

    def add(self, vector: bytes) -> None:
        self._vectors.append(vector)

    def scores(self, vector: bytes) -> list[float]:
        return [cosine(held, vector) for held in self._vectors]

    def best(self, vector: bytes) -> tuple[int, float]:
        return max(enumerate(self.scores(vector)), key=lambda match: (match[1], match[0]), default=(-1, 0.0))
