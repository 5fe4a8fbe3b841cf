/* Holds the part of finding a window that both vector widths share. */
#ifndef FL_OPS_KERNELS_X86_WARP_BOUNDS_H
#define FL_OPS_KERNELS_X86_WARP_BOUNDS_H

#include <immintrin.h>

#include "base/cpu.h"

/* Returns the least lane of each argument, taken as unsigned. */
static FL_ALWAYS_INLINE FL_TARGET_AVX2 __m128i fl_least_of_each(__m256i a, __m256i b, __m256i c,
                                                                __m256i d)
{
    __m256i ab = _mm256_min_epu32(_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
    __m256i cd = _mm256_min_epu32(_mm256_unpacklo_epi32(c, d), _mm256_unpackhi_epi32(c, d));
    __m256i all = _mm256_min_epu32(_mm256_unpacklo_epi64(ab, cd), _mm256_unpackhi_epi64(ab, cd));
    return _mm_min_epu32(_mm256_castsi256_si128(all), _mm256_extracti128_si256(all, 1));
}

#endif
