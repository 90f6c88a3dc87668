# cython: boundscheck=False
"""Just enough of protobuf's wire format to read fast calls and write their results."""

cimport cython
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy

__all__ = ["FastCall", "scan"]

cdef enum:
    VARINT = 0
    FIXED64 = 1
    BYTES = 2
    # Field numbers, which the contract never changes.
    CALLS = 3
    RESULTS = 3
    PUT = 3
    TASK = 4
    AGENT = 5
    HANDLE = 6
    PUT_KEY = 7
    PUT_JSON = 8
    PUT_DATA = 9
    PUT_IF_VERSION = 10
    PUT_OVERWRITE = 11
    PUT_AGENT_TASK = 20

ctypedef struct Reader:
    const uint8_t *at
    const uint8_t *end

ctypedef struct Field:
    uint64_t tag
    uint64_t integer  # also a double's bits
    Reader body


@cython.final
@cython.no_gc
@cython.freelist(512)
cdef class FastCall:
    pass


def scan(bytes batch not None):
    cdef Reader reader = Reader(batch, <const uint8_t *>batch + len(batch))
    cdef Field call, request
    cdef list found = []
    while reader.at < reader.end:
        if not read_field(&reader, &call):
            return None
        if call.tag == tag(CALLS, BYTES):
            alone = read_field(&call.body, &request) and call.body.at == call.body.end and request.tag & 7 == BYTES
            found.append(read_call(request.tag >> 3, request.body) if alone else None)
    return found


cdef FastCall read_call(uint64_t kind, Reader reader):
    cdef Field field
    if kind != PUT:
        return None
    cdef FastCall fast = FastCall.__new__(FastCall)
    fast.task = fast.agent = fast.handle = fast.key = fast.agent_task = ""
    while reader.at < reader.end:
        if not read_field(&reader, &field):
            return None
        if field.tag == tag(TASK, BYTES):
            fast.task = text(field.body)
        elif field.tag == tag(AGENT, BYTES):
            fast.agent = text(field.body)
        elif field.tag == tag(HANDLE, BYTES):
            fast.handle = text(field.body)
        elif not read_put_field(fast, field):
            return None
    return fast if fast.value is not None else None


cdef bint read_put_field(FastCall fast, Field field):
    if field.tag == tag(PUT_KEY, BYTES):
        fast.key = text(field.body)
    elif field.tag == tag(PUT_JSON, BYTES) or field.tag == tag(PUT_DATA, BYTES):
        fast.value = field.body.at[:field.body.end - field.body.at]
        fast.is_json = field.tag == tag(PUT_JSON, BYTES)
    elif field.tag == tag(PUT_IF_VERSION, VARINT):
        fast.if_version, fast.overwrite = field.integer, False
    elif field.tag == tag(PUT_OVERWRITE, VARINT):
        fast.if_version, fast.overwrite = 0, field.integer != 0
    elif field.tag == tag(PUT_AGENT_TASK, BYTES):
        fast.agent_task = text(field.body)
    else:
        return False
    return True


cdef inline uint64_t tag(uint64_t number, uint64_t wire_type) noexcept:
    return number << 3 | wire_type


cdef inline str text(Reader body):
    return (<const char *>body.at)[:body.end - body.at].decode("utf-8")


cdef inline bint read_varint(Reader *reader, uint64_t *out) noexcept:
    cdef int shift = 0
    out[0] = 0
    while reader.at < reader.end and shift < 64:
        out[0] |= <uint64_t>(reader.at[0] & 0x7F) << shift
        reader.at += 1
        if reader.at[-1] < 0x80:
            return True
        shift += 7
    return False


cdef bint read_field(Reader *reader, Field *field) noexcept:
    cdef int index
    if not read_varint(reader, &field.tag):
        return False
    if field.tag & 7 == VARINT:
        return read_varint(reader, &field.integer)
    if field.tag & 7 == FIXED64 and reader.end - reader.at >= 8:
        field.integer = 0
        for index in range(8):
            field.integer |= <uint64_t>reader.at[index] << (8 * index)
        reader.at += 8
        return True
    if field.tag & 7 == BYTES and read_varint(reader, &field.integer):
        if field.integer <= <uint64_t>(reader.end - reader.at):
            field.body = Reader(reader.at, reader.at + field.integer)
            reader.at = field.body.end
            return True
    return False


cdef inline uint8_t *write_varint(uint8_t *at, uint64_t value) noexcept:
    while value >= 0x80:
        at[0] = (value & 0x7F) | 0x80
        at += 1
        value >>= 7
    at[0] = value
    return at + 1


cdef void add_put(bytearray results, uint64_t version, double written_at):
    """A PutResponse has `revision` as field 1, and `version` and `written_at` as fields 3 and 4."""
    cdef uint8_t[48] buffer
    cdef uint8_t *response = write_varint(write_varint(buffer, tag(RESULTS, BYTES)) + 1, tag(PUT, BYTES)) + 1
    cdef uint8_t *at = write_varint(write_varint(response, tag(1, VARINT)), version)
    cdef uint64_t bits
    cdef int index
    at = write_varint(write_varint(write_varint(at, tag(3, VARINT)), version), tag(4, FIXED64))
    memcpy(&bits, &written_at, 8)
    for index in range(8):
        at[index] = (bits >> (8 * index)) & 0xFF
    at += 8
    # Both lengths are below 128, so each takes the one byte left for it.
    response[-1] = at - response
    buffer[1] = at - buffer - 2
    results += buffer[:at - buffer]
