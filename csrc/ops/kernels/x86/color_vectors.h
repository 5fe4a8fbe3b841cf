/* Defines the operations that the vector colour kernels are written in. The file that includes this
 * defines AT_LEVEL, TARGET, KERNEL, V, REPEAT_LANE, Vector and the two mask types first, and the
 * functions that are only declared here afterwards. */
#ifndef FL_OPS_KERNELS_X86_COLOR_VECTORS_H
#define FL_OPS_KERNELS_X86_COLOR_VECTORS_H

#include <string.h>

#include "ops/kernels/color_rows.h"

enum { BYTES = sizeof(Vector), FLOATS = BYTES / sizeof(float) };
typedef float Floats __attribute__((vector_size(BYTES)));

/* Bytes are unsigned. A pick gives `yes` where the mask is set. */
KERNEL ByteMask bytes_equal(Vector a, Vector b);
KERNEL ByteMask bytes_at_most(Vector a, Vector b);
KERNEL Vector pick_bytes(ByteMask mask, Vector yes, Vector no);
KERNEL FloatMask floats_equal(Floats a, Floats b);
KERNEL FloatMask floats_less(Floats a, Floats b);
KERNEL Floats pick_floats(FloatMask mask, Floats yes, Floats no);
/* The result is accurate to 11 bits. */
KERNEL Floats rough_reciprocal(Floats values);

#define EACH_BYTE(value) V(set1_epi8)((char)(value))
#define EACH_WORD(value) V(set1_epi16)((short)(value))
#define EACH_FLOAT(value) V(set1_ps)(value)
#define WORD_PAIRS(first, second) V(set1_epi32)((second) * 0x10000 + (first))
#define BYTE_PAIRS(first, second) EACH_WORD((second) * 0x100 + (first))

/* Rounds once. */
KERNEL Floats multiply_add(Floats a, Floats b, Floats sum)
{
    return V(fmadd_ps)(a, b, sum);
}

KERNEL Floats clamp_unit(Floats values)
{
    return V(min_ps)(EACH_FLOAT(1), V(max_ps)(EACH_FLOAT(0), values));
}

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

/* Widening and packing both work within 128-bit lanes, so together they keep the order. */

KERNEL Vector interleaved_bytes(Vector a, Vector b, int half)
{
    return half ? V(unpackhi_epi8)(a, b) : V(unpacklo_epi8)(a, b);
}

KERNEL Vector interleaved_words(Vector a, Vector b, int half)
{
    return half ? V(unpackhi_epi16)(a, b) : V(unpacklo_epi16)(a, b);
}

KERNEL Vector words_of(Vector bytes, int half)
{
    return interleaved_bytes(bytes, (Vector){0}, half);
}

KERNEL Floats floats_of(Vector bytes, int quarter)
{
    int first = -0x100 + 4 * quarter; /* The upper three bytes select zeros. */
    Vector places = REPEAT_LANE(_mm_setr_epi32(first, first + 1, first + 2, first + 3));
    return V(cvtepi32_ps)(V(shuffle_epi8)(bytes, places));
}

/* Truncates and saturates. */
KERNEL Vector levels_of(const Floats quarters[4])
{
    return V(packus_epi16)(
        V(packs_epi32)(V(cvttps_epi32)(quarters[0]), V(cvttps_epi32)(quarters[1])),
        V(packs_epi32)(V(cvttps_epi32)(quarters[2]), V(cvttps_epi32)(quarters[3])));
}

#define UNROLLED _Pragma("GCC unroll 4")

#endif
