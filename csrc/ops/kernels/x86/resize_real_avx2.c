#include "ops/kernels/resize_passes.h"

#if FL_X86
#include <immintrin.h>

#define AT_LEVEL(name) name##_avx2
#define TARGET FL_TARGET_AVX2
#define KERNEL TARGET static FL_ALWAYS_INLINE
typedef __m256 Floats;

#include "ops/kernels/resize_real_body.h"

KERNEL Floats each(float value)
{
    return _mm256_set1_ps(value);
}

KERNEL Floats multiply_add(Floats a, Floats b, Floats sum)
{
    return _mm256_fmadd_ps(a, b, sum);
}

KERNEL Floats load_values(const uint8_t *row, int x, int vector, int depth)
{
    x += LANES * vector;
    if (depth == 4)
        return _mm256_loadu_ps((const float *)row + x);
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)(row + x))));
}

KERNEL void store_levels(uint8_t *out, const Floats sums[VECTORS])
{
    __m256i low = _mm256_packs_epi32(_mm256_cvtps_epi32(sums[0]), _mm256_cvtps_epi32(sums[1]));
    __m256i high = _mm256_packs_epi32(_mm256_cvtps_epi32(sums[2]), _mm256_cvtps_epi32(sums[3]));
    *(__m256i *)out = _mm256_permutevar8x32_epi32(_mm256_packus_epi16(low, high),
                                                  _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}
#endif
