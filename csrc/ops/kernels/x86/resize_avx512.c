#include "ops/kernels/resize_passes.h"

#if FL_X86
#include <immintrin.h>
#include <string.h>

#define AT_LEVEL(name) name##_avx512
#define TARGET FL_TARGET_AVX512
#define KERNEL TARGET static FL_ALWAYS_INLINE
#define V(name) _mm512_##name
#define REPEAT_LANE _mm512_broadcast_i32x4
typedef __m512i Vector;
enum { WINDOW = 64 };

#include "ops/kernels/x86/resize_fixed.h"

KERNEL Vector multiply_add(Vector sums, Vector a, Vector b)
{
    return _mm512_dpwssd_epi32(sums, a, b);
}

KERNEL Vector top_halves(Vector even, Vector odd)
{
    const Vector tops = _mm512_set4_epi32(0x0f0e, 0x0b0a, 0x0706, 0x0302);
    return _mm512_mask_shuffle_epi8(odd, 0x3333333333333333, even, tops);
}

KERNEL Vector load_windows(const uint8_t *row, const int *start, int step)
{
    (void)step;
    return load(row + start[0]);
}

KERNEL Vector pick_bytes(Vector first, Vector second, Vector places, bool far)
{
    return far ? _mm512_permutex2var_epi8(first, places, second)
               : _mm512_permutexvar_epi8(places, first);
}

KERNEL void store_packed(Vector packed, uint8_t *first, uint8_t *second)
{
    packed = _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), packed);
    _mm256_store_si256((__m256i *)first, _mm512_castsi512_si256(packed));
    _mm256_store_si256((__m256i *)second, _mm512_extracti64x4_epi64(packed, 1));
}
#endif
