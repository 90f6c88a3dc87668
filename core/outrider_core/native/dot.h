/* Dot products of many rows with one query, in a kernel for each instruction set.
 *
 * A verdict must not depend on the CPU, so every kernel rounds alike: element i is added to lane
 * i % 16, and the lanes are then summed by halves. That also needs -ffp-contract=off (see setup.py).
 */
#ifndef OUTRIDER_DOT_H
#define OUTRIDER_DOT_H

#include <stddef.h>
#include <string.h>

enum { DOT_LANES = 16, DOT_KERNEL_LIMIT = 3 };

typedef float four_floats __attribute__((vector_size(4 * sizeof(float))));

typedef struct {
    const char *name;
    /* Rows start `stride` floats apart. Reads only `dimensions` floats of each, at any alignment. */
    void (*dot_rows)(
        const float *rows, size_t stride, size_t count, const float *query, size_t dimensions, float *products
    );
} dot_kernel;

/* Compiles to NEON on Arm and to SSE2 on x86-64. */
#define KERNEL(name) name##_portable
#define KERNEL_TARGET
#define KERNEL_WIDTH 4
#define KERNEL_ROWS 2
#include "dot_kernel.h"

#ifdef __x86_64__
#define KERNEL(name) name##_avx2
#define KERNEL_TARGET __attribute__((target("avx2")))
#define KERNEL_WIDTH 8
#define KERNEL_ROWS 4
#include "dot_kernel.h"

#define KERNEL(name) name##_avx512
#define KERNEL_TARGET __attribute__((target("avx512f")))
#define KERNEL_WIDTH 16
#define KERNEL_ROWS 4
#include "dot_kernel.h"
#endif

/* Lists the kernels that this CPU can run, fastest first, and returns how many there are. */
static size_t find_dot_kernels(dot_kernel *found) {
    size_t count = 0;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f")) found[count++] = (dot_kernel){"avx512", dot_rows_avx512};
    if (__builtin_cpu_supports("avx2")) found[count++] = (dot_kernel){"avx2", dot_rows_avx2};
#endif
    found[count++] = (dot_kernel){"portable", dot_rows_portable};
    return count;
}

#endif
