"""The near-repeat check: the best match for one vector among a sender's last 32."""

import os

import numpy as np
import pytest

from outrider_core.native import similarity
from outrider_core.native.similarity import DIMENSIONS, Window, unit

ROWS = 32
TITLE = f"best of {ROWS} vectors of {DIMENSIONS}"
QUERY, *VECTORS = map(unit, np.random.default_rng(0).normal(size=(ROWS + 1, DIMENSIONS)))


def aligned(data):
    """Start the rivals' arrays on a cache line, as a window's rows do; NumPy leaves that to chance."""
    block = np.empty(len(data) + 64, np.uint8)
    start = -block.ctypes.data % 64
    floats = block[start : start + len(data)].view(np.float32)
    floats[:] = np.frombuffer(data, np.float32)
    return floats


W = aligned(b"".join(VECTORS)).reshape(ROWS, DIMENSIONS)
q = aligned(QUERY)


def native():
    window = Window(ROWS, DIMENSIONS)
    for vector in VECTORS:
        window.add(vector)
    assert window.best(QUERY) == ((W @ q).argmax(), pytest.approx((W @ q).max(), abs=1e-6))
    return lambda: window.best(QUERY)


def numpy_max():
    return lambda: (W @ q).max()


def numpy_argmax():
    """NumPy's quickest spelling: `dot` and `argmax` bypass the ufunc machinery."""
    return lambda: W.dot(q).argmax()


def simsimd_scores():
    """SimSIMD's quickest call, which leaves out picking the best score."""
    dot = pytest.importorskip("simsimd", reason="SimSIMD is not installed: pip install simsimd").dot
    return lambda: dot(W, q)


@pytest.fixture(params=similarity.kernels())
def each_kernel(request):
    before = similarity.kernel()
    similarity.use_kernel(request.param)
    yield
    similarity.use_kernel(before)


@pytest.mark.usefixtures("each_kernel")
@pytest.mark.benchmark(group=TITLE)
def test_best_native(benchmark):
    benchmark(native())


@pytest.mark.parametrize("rival", [numpy_max, numpy_argmax, simsimd_scores])
@pytest.mark.benchmark(group=TITLE)
def test_best_rival(benchmark, rival):
    benchmark(rival())


@pytest.mark.parametrize(
    ("name", "rival", "target"),
    [
        ("NumPy (W @ q).max()", numpy_max, 4),
        ("NumPy W.dot(q).argmax()", numpy_argmax, None),
        ("SimSIMD dot(W, q)", simsimd_scores, 1),
    ],
    ids=["numpy_max", "numpy_argmax", "simsimd_scores"],
)
def test_best_against_rival(compare, name, rival, target):
    if name.startswith("NumPy") and "OPENBLAS_CORETYPE" in os.environ:
        name += ", perhaps slowed by OPENBLAS_CORETYPE"
    compare(f"{TITLE}, against {name}", native(), rival(), target=target)
