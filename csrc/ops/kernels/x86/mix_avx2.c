#include "base/cpu.h"
#include "ops/kernels/mix.h"

#if FL_X86
#include <immintrin.h>

FL_TARGET_AVX2 static inline __m128i narrow(__m256 values)
{
    return _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT);
}

FL_TARGET_AVX2 static inline __m256 scaled(__m128i halves, float factor)
{
    return _mm256_cvtph_ps(narrow(_mm256_mul_ps(_mm256_cvtph_ps(halves), _mm256_set1_ps(factor))));
}

FL_TARGET_AVX2 void fl_blend_float16_avx2(uint16_t *values, uint16_t *before, size_t count,
                                          float own, float other)
{
    for (size_t i = 0; i < count; i += 8) {
        __m128i value = _mm_loadu_si128((const __m128i *)(values + i));
        __m128i neighbour = _mm_loadu_si128((const __m128i *)(before + i));
        __m256 sum = _mm256_add_ps(scaled(neighbour, other), scaled(value, own));
        _mm_storeu_si128((__m128i *)(values + i), narrow(sum));
        _mm_storeu_si128((__m128i *)(before + i), value);
    }
}
#endif
