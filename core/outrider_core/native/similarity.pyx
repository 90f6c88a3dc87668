# cython: auto_pickle=False
"""Unit vectors and their cosines. A vector is `bytes` holding float32 values in the machine's byte order."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.math cimport fabs, isfinite, sqrt
from libc.stdint cimport uint8_t, uintptr_t
from libc.string cimport memcpy


cdef extern from "ngrams.h":
    enum: NGRAM_DIMENSIONS
    void ngram_vector(const uint8_t* text, size_t size, float* vector)

cdef extern from "dot.h":
    enum:
        DOT_LANES
        DOT_KERNEL_LIMIT

    ctypedef struct dot_kernel:
        const char* name
        void (*dot_rows)(
            const float* rows, size_t stride, size_t count, const float* query, size_t dimensions, float* products
        ) noexcept

    size_t find_dot_kernels(dot_kernel* found)

cdef enum:
    DIMENSION_LIMIT = 4096
    CAPACITY_LIMIT = 65536
    CACHE_LINE = 64
    FLOAT_BYTES = 4

DIMENSIONS = NGRAM_DIMENSIONS
MAX_DIMENSIONS = DIMENSION_LIMIT

cdef dot_kernel available[DOT_KERNEL_LIMIT]
cdef size_t available_count = find_dot_kernels(available)
cdef dot_kernel active = available[0]


def kernel():
    """Name the kernel in use. All kernels give the same bits, and differ only in speed."""
    return active.name.decode("ascii")


def kernels():
    """Name the kernels that this CPU can run, fastest first."""
    return tuple([available[index].name.decode("ascii") for index in range(available_count)])


def use_kernel(str name not None):
    """Switch the whole process to one of `kernels()`."""
    global active
    names = kernels()
    if name not in names:
        raise ValueError(f"this CPU has no kernel {name!r}; it can run {', '.join(names)}")
    active = available[names.index(name)]


def vectorise(bytes normalised not None):
    """Return the unit vector of a text's distinct character n-grams, sampling at most 16 KiB of it."""
    cdef bytes vector = PyBytes_FromStringAndSize(NULL, NGRAM_DIMENSIONS * FLOAT_BYTES)
    ngram_vector(<const uint8_t*>PyBytes_AS_STRING(normalised), len(normalised), _floats(vector))
    return vector


@cython.cdivision(True)
def unit(floats not None):
    """Scale a caller's or a model's numbers to a unit vector."""
    if isinstance(floats, (bytes, bytearray)):
        raise TypeError("a vector must be given as numbers, not packed into bytes")
    cdef Py_ssize_t at, dimensions = len(floats)
    _check_dimensions(dimensions)

    cdef double values[DIMENSION_LIMIT]
    cdef double largest = 0, squares = 0
    numbers = iter(floats)
    for at in range(dimensions):
        values[at] = _finite(next(numbers), at)
        largest = max(largest, fabs(values[at]))
    if largest == 0:
        raise ValueError("the vector is all zeros, so it has no direction")

    # Dividing by the largest first keeps the squares from overflowing or vanishing.
    for at in range(dimensions):
        values[at] /= largest
        squares += values[at] * values[at]
    cdef double length = sqrt(squares)
    cdef bytes vector = PyBytes_FromStringAndSize(NULL, dimensions * FLOAT_BYTES)
    for at in range(dimensions):
        _floats(vector)[at] = <float>(values[at] / length)
    return vector


def cosine(bytes a not None, bytes b not None):
    """Return the cosine of two unit vectors, from -1 to 1."""
    cdef Py_ssize_t dimensions = len(a) // FLOAT_BYTES
    _check_dimensions(dimensions)
    _check_vector(a, dimensions)
    _check_vector(b, dimensions)
    return _clamp(_dot(a, b, dimensions))


@cython.final
cdef class Window:
    """The latest `capacity` unit vectors, indexed like a bounded deque: 0 is the oldest."""

    def __cinit__(self, Py_ssize_t capacity, Py_ssize_t dimensions):
        if not 1 <= capacity <= CAPACITY_LIMIT:
            raise ValueError(f"a window's capacity must be from 1 to {<int>CAPACITY_LIMIT}, not {capacity}")
        _check_dimensions(dimensions)
        self.capacity = capacity
        self.dimensions = dimensions
        self._stride = (dimensions + DOT_LANES - 1) // DOT_LANES * DOT_LANES

    def __dealloc__(self):
        PyMem_Free(self._block)

    def __len__(self):
        return self._count

    def add(self, bytes vector not None):
        """Append a vector, dropping the oldest if the window is full."""
        _check_vector(vector, self.dimensions)
        cdef Py_ssize_t row
        if self._count == self.capacity:
            row = self._oldest
            self._oldest = self._row_of(1)
        else:
            if self._count == self._allocated:
                self._grow()
            row = self._count
            self._count += 1
        memcpy(self._rows + row * self._stride, _floats(vector), len(vector))

    def best(self, bytes vector not None):
        """Return the index and cosine of the closest vector, the newest among equals; (-1, 0.0) if empty."""
        self._compare(vector)
        cdef Py_ssize_t index, best_index = -1
        cdef float score, best_score = -1
        for index in range(self._count):
            score = _clamp(self._products[self._row_of(index)])
            if score >= best_score:
                best_index, best_score = index, score
        return best_index, best_score if self._count else 0.0

    def scores(self, bytes vector not None):
        """Return the cosine with each vector held, oldest first."""
        # The list comes first: making it can start the collector, whose finalisers could change the window.
        cdef list scores = []
        self._compare(vector)
        cdef Py_ssize_t index
        for index in range(self._count):
            scores.append(_clamp(self._products[self._row_of(index)]))
        return scores

    def clear(self):
        """Forget every vector and free the storage."""
        PyMem_Free(self._block)
        self._block = NULL
        self._rows = self._products = NULL
        self.nbytes = self._allocated = self._count = self._oldest = 0

    cdef inline Py_ssize_t _row_of(self, Py_ssize_t index) noexcept:
        cdef Py_ssize_t row = self._oldest + index
        return row if row < self.capacity else row - self.capacity

    cdef int _compare(self, bytes vector) except -1:
        _check_vector(vector, self.dimensions)
        active.dot_rows(self._rows, self._stride, self._count, _floats(vector), self.dimensions, self._products)
        return 0

    cdef int _grow(self) except -1:
        cdef Py_ssize_t allocated = min(self.capacity, max(1, 2 * self._allocated))
        cdef Py_ssize_t nbytes = CACHE_LINE + allocated * (self._stride + 1) * FLOAT_BYTES
        cdef char* block = <char*>PyMem_Malloc(nbytes)
        if block == NULL:
            raise MemoryError()
        cdef float* rows = <float*>(block + CACHE_LINE - <uintptr_t>block % CACHE_LINE)
        if self._count:
            memcpy(rows, self._rows, self._count * self._stride * FLOAT_BYTES)
        PyMem_Free(self._block)
        self._block = block
        self._rows = rows
        self._products = rows + allocated * self._stride
        self._allocated = allocated
        self.nbytes = nbytes
        return 0


cdef inline float* _floats(bytes vector) noexcept:
    return <float*>PyBytes_AS_STRING(vector)


cdef inline float _dot(bytes a, bytes b, Py_ssize_t dimensions) noexcept:
    cdef float product
    active.dot_rows(_floats(a), 0, 1, _floats(b), dimensions, &product)
    return product


cdef inline float _clamp(float product) noexcept:
    """Rounding can carry the product of unit vectors just past 1."""
    return min(max(product, <float>-1), <float>1)


cdef double _finite(object number, Py_ssize_t position) except? -1:
    cdef double value
    try:
        value = number
    except OverflowError:
        raise ValueError(f"element {position} of the vector is too large to be a finite float") from None
    if not isfinite(value):
        raise ValueError(f"element {position} of the vector is {value}, but all must be finite")
    return value


cdef int _check_dimensions(Py_ssize_t dimensions) except -1:
    if not 1 <= dimensions <= DIMENSION_LIMIT:
        raise ValueError(f"a vector must have from 1 to {MAX_DIMENSIONS} dimensions, not {dimensions}")
    return 0


cdef int _check_vector(bytes vector, Py_ssize_t dimensions) except -1:
    if len(vector) != dimensions * FLOAT_BYTES:
        raise ValueError(f"a vector of {dimensions} dimensions is {dimensions * FLOAT_BYTES} bytes, not {len(vector)}")
    # This also refuses NaN and infinity, so no score can be either.
    cdef float squares = _dot(vector, vector, dimensions)
    if not 0.999 < squares < 1.001:
        raise ValueError(f"the vector's length is {sqrt(squares)}, not 1; make it with unit() or vectorise()")
    return 0
