/* Defines those operations of ../color_vectors.h that are alike at both widths. The file that
 * includes this defines AT_LEVEL, TARGET, KERNEL, V, REPEAT_LANE, Vector and the two mask types
 * first, and the other operations afterwards. */
#ifndef FL_OPS_KERNELS_X86_COLOR_VECTORS_H
#define FL_OPS_KERNELS_X86_COLOR_VECTORS_H

typedef float Floats __attribute__((vector_size(sizeof(Vector))));

#define EACH_BYTE(value) V(set1_epi8)((char)(value))
#define EACH_WORD(value) V(set1_epi16)((short)(value))
#define EACH_FLOAT(value) V(set1_ps)(value)
#define WORD_PAIRS(first, second) V(set1_epi32)((second) * 0x10000 + (first))
#define BYTE_PAIRS(first, second) EACH_WORD((second) * 0x100 + (first))

#include "ops/kernels/color_vectors.h"

/* The result is accurate to 11 bits. */
KERNEL Floats rough_reciprocal(Floats values);

KERNEL Vector add_bytes(Vector a, Vector b)
{
    return V(add_epi8)(a, b);
}

KERNEL Vector subtract_bytes(Vector a, Vector b)
{
    return V(sub_epi8)(a, b);
}

KERNEL Vector min_bytes(Vector a, Vector b)
{
    return V(min_epu8)(a, b);
}

KERNEL Vector max_bytes(Vector a, Vector b)
{
    return V(max_epu8)(a, b);
}

KERNEL Vector abs_bytes(Vector bytes)
{
    return V(abs_epi8)(bytes);
}

KERNEL Floats min_floats(Floats a, Floats b)
{
    return V(min_ps)(a, b);
}

KERNEL Floats max_floats(Floats a, Floats b)
{
    return V(max_ps)(a, b);
}

KERNEL Floats whole_part(Floats values)
{
    return V(cvtepi32_ps)(V(cvttps_epi32)(values));
}

KERNEL Floats multiply_add(Floats a, Floats b, Floats sum)
{
    return V(fmadd_ps)(a, b, sum);
}

KERNEL Floats clamp_unit(Floats values)
{
    return V(min_ps)(EACH_FLOAT(1), V(max_ps)(EACH_FLOAT(0), values));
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

KERNEL Vector levels_of(const Floats quarters[4])
{
    return V(packus_epi16)(
        V(packs_epi32)(V(cvttps_epi32)(quarters[0]), V(cvttps_epi32)(quarters[1])),
        V(packs_epi32)(V(cvttps_epi32)(quarters[2]), V(cvttps_epi32)(quarters[3])));
}

#endif
