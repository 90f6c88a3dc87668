import pytest

from outrider_core.native.fingerprint import normalise
from outrider_core.native.packing import pack, unpack
from outrider_core.native.similarity import cosine, vectorise
from tests.core.detectors.scripts import FUNCTIONS, NOUNS


@pytest.mark.parametrize("text", ["short", " ".join(NOUNS), " ".join(FUNCTIONS)], ids=["word", "line", "page"])
def test_packing_keeps_a_vectors_direction(text):
    vector = vectorise(normalise(text))
    assert cosine(vector, unpack(pack(vector))) > 0.98


def test_a_vector_of_zeros_stays_so():
    assert unpack(pack(bytes(64))) == bytes(64)
