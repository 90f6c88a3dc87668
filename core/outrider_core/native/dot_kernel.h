/* The body of one kernel. dot.h includes it once for each instruction set, having defined:
 *   KERNEL(name)   that name with the kernel's suffix
 *   KERNEL_TARGET  the attribute that enables its instructions
 *   KERNEL_WIDTH   floats in one of its registers
 *   KERNEL_ROWS    rows summed at once, to share loads of the query and hide the latency of addition
 */
#define KERNEL_PARTS (DOT_LANES / KERNEL_WIDTH)
#define KERNEL_INLINE KERNEL_TARGET static inline __attribute__((always_inline))

typedef float KERNEL(floats) __attribute__((vector_size(KERNEL_WIDTH * sizeof(float))));

KERNEL_INLINE void KERNEL(accumulate)(KERNEL(floats) *lanes, const float *row, const float *query) {
    for (size_t part = 0; part < KERNEL_PARTS; part++) {
        KERNEL(floats) left, right;
        memcpy(&left, row + part * KERNEL_WIDTH, sizeof left);
        memcpy(&right, query + part * KERNEL_WIDTH, sizeof right);
        lanes[part] += left * right;
    }
}

KERNEL_INLINE float KERNEL(total)(const KERNEL(floats) *lanes) {
#define LANE(n) lanes[(n) / KERNEL_WIDTH][(n) % KERNEL_WIDTH]
#define QUARTER(n) ((four_floats){LANE(n), LANE(n + 1), LANE(n + 2), LANE(n + 3)})
    four_floats sums = (QUARTER(0) + QUARTER(8)) + (QUARTER(4) + QUARTER(12));
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
#undef QUARTER
#undef LANE
}

/* `count` is a constant at each call, so the loops over rows unroll and the sums stay in registers. */
KERNEL_INLINE void KERNEL(dot_group)(
    const float *rows, size_t stride, size_t count, const float *query, size_t dimensions, float *products
) {
    KERNEL(floats) lanes[KERNEL_ROWS][KERNEL_PARTS];
    for (size_t row = 0; row < count; row++)
        for (size_t part = 0; part < KERNEL_PARTS; part++) lanes[row][part] = (KERNEL(floats)){0};

    size_t whole = dimensions - dimensions % DOT_LANES;
    for (size_t at = 0; at < whole; at += DOT_LANES)
        for (size_t row = 0; row < count; row++) KERNEL(accumulate)(lanes[row], rows + row * stride + at, query + at);

    if (whole < dimensions) {
        float row_tails[KERNEL_ROWS][DOT_LANES] = {{0}}, query_tail[DOT_LANES] = {0};
        for (size_t at = whole; at < dimensions; at++) {
            query_tail[at - whole] = query[at];
            for (size_t row = 0; row < count; row++) row_tails[row][at - whole] = rows[row * stride + at];
        }
        for (size_t row = 0; row < count; row++) KERNEL(accumulate)(lanes[row], row_tails[row], query_tail);
    }
    for (size_t row = 0; row < count; row++) products[row] = KERNEL(total)(lanes[row]);
}

KERNEL_TARGET static void KERNEL(dot_rows)(
    const float *rows, size_t stride, size_t count, const float *query, size_t dimensions, float *products
) {
    size_t row = 0;
    for (; row + KERNEL_ROWS <= count; row += KERNEL_ROWS)
        KERNEL(dot_group)(rows + row * stride, stride, KERNEL_ROWS, query, dimensions, products + row);
    for (; row < count; row++) KERNEL(dot_group)(rows + row * stride, stride, 1, query, dimensions, products + row);
}

#undef KERNEL
#undef KERNEL_INLINE
#undef KERNEL_PARTS
#undef KERNEL_ROWS
#undef KERNEL_TARGET
#undef KERNEL_WIDTH
