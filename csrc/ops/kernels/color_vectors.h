/* Declares the operations that the vector colour kernels are written in. The file that includes
 * this defines AT_LEVEL, TARGET, KERNEL, Vector, Floats, the two mask types, EACH_BYTE and
 * EACH_FLOAT first, and the functions that are only declared here afterwards. */
#ifndef FL_OPS_KERNELS_COLOR_VECTORS_H
#define FL_OPS_KERNELS_COLOR_VECTORS_H

#include <string.h>

#include "ops/kernels/color_rows.h"

enum { BYTES = sizeof(Vector), FLOATS = BYTES / sizeof(float) };

/* Bytes are unsigned. A pick gives `yes` where the mask is set. */
KERNEL ByteMask bytes_equal(Vector a, Vector b);
KERNEL ByteMask bytes_at_most(Vector a, Vector b);
KERNEL Vector pick_bytes(ByteMask mask, Vector yes, Vector no);
KERNEL FloatMask floats_equal(Floats a, Floats b);
KERNEL FloatMask floats_less(Floats a, Floats b);
KERNEL Floats pick_floats(FloatMask mask, Floats yes, Floats no);

/* Sums and differences wrap around. Only abs_bytes takes its bytes as signed. */
KERNEL Vector add_bytes(Vector a, Vector b);
KERNEL Vector subtract_bytes(Vector a, Vector b);
KERNEL Vector min_bytes(Vector a, Vector b);
KERNEL Vector max_bytes(Vector a, Vector b);
KERNEL Vector abs_bytes(Vector bytes);

/* These give `b` where the two are equal or either is NaN. */
KERNEL Floats min_floats(Floats a, Floats b);
KERNEL Floats max_floats(Floats a, Floats b);
/* Keeps NaN and -0. */
KERNEL Floats clamp_unit(Floats values);
KERNEL Floats whole_part(Floats values);
/* Rounds once. */
KERNEL Floats multiply_add(Floats a, Floats b, Floats sum);

/* The second truncates and saturates, and undoes the order in which the first makes quarters. */
KERNEL Floats floats_of(Vector bytes, int quarter);
KERNEL Vector levels_of(const Floats quarters[4]);

KERNEL Vector load(const void *from)
{
    Vector vector;
    memcpy(&vector, from, sizeof vector);
    return vector;
}

KERNEL void store(void *to, Vector vector)
{
    memcpy(to, &vector, sizeof vector);
}

/* Returns a mask of the first `count` bytes, from 0 to BYTES of them. */
KERNEL Vector first_bytes(int count)
{
    static const int64_t edge[16] = {-1, -1, -1, -1, -1, -1, -1, -1};
    return load((const uint8_t *)edge + sizeof edge / 2 - count);
}

#define UNROLLED _Pragma("GCC unroll 4")

#endif
