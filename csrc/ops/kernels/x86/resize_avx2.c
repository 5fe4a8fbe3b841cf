#include "ops/kernels/resize_passes.h"

#if FL_X86
#include <immintrin.h>
#include <string.h>

#define AT_LEVEL(name) name##_avx2
#define TARGET FL_TARGET_AVX2
#define KERNEL TARGET static FL_ALWAYS_INLINE
#define V(name) _mm256_##name
#define REPEAT_LANE _mm256_broadcastsi128_si256
typedef __m256i Vector;
enum { WINDOW = 16 };

#include "ops/kernels/x86/resize_fixed.h"

KERNEL Vector multiply_add(Vector sums, Vector a, Vector b)
{
    return _mm256_add_epi32(sums, _mm256_madd_epi16(a, b));
}

KERNEL Vector top_halves(Vector even, Vector odd)
{
    return _mm256_blend_epi16(_mm256_srli_epi32(even, 16), odd, 0xaa);
}

KERNEL Vector load_windows(const uint8_t *row, const int *start, int step)
{
    return _mm256_loadu2_m128i((const __m128i *)(row + start[step]),
                               (const __m128i *)(row + start[0]));
}

KERNEL Vector pick_bytes(Vector first, Vector second, Vector places, bool far)
{
    first = _mm256_shuffle_epi8(first, places);
    return far ? _mm256_blend_epi32(first, _mm256_shuffle_epi8(second, places), 0xcc) : first;
}

KERNEL void store_packed(Vector packed, uint8_t *first, uint8_t *second)
{
    _mm256_storeu2_m128i((__m128i *)second, (__m128i *)first,
                         _mm256_permute4x64_epi64(packed, _MM_SHUFFLE(3, 1, 2, 0)));
}
#endif
