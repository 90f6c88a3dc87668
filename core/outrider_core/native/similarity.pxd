cimport cython


@cython.final
cdef class Window:
    cdef readonly Py_ssize_t capacity
    cdef readonly Py_ssize_t dimensions
    cdef readonly Py_ssize_t nbytes  # the size of `_block`

    cdef void* _block  # holds `_rows`, then `_products`
    cdef float* _rows  # each starts on a cache line
    cdef float* _products  # scratch space, one for each row
    cdef Py_ssize_t _stride  # floats from one row to the next
    cdef Py_ssize_t _allocated  # rows that fit in `_block`
    cdef Py_ssize_t _count
    cdef Py_ssize_t _oldest  # 0 until the ring is full

    cdef inline Py_ssize_t _row_of(self, Py_ssize_t index) noexcept
    cdef int _compare(self, bytes vector) except -1
    cdef int _grow(self) except -1
