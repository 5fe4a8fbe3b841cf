#include "ops/kernels/warp_job.h"

#if FL_X86
#include "ops/kernels/x86/warp_bounds.h"

#define TARGET FL_TARGET_AVX512
typedef __m512i Vector;
typedef __mmask64 Choice;
enum { LANES = 16, WINDOW = 32 };

#define all_words _mm512_set1_epi32
#define minus _mm512_sub_epi32
#define min_unsigned _mm512_min_epu32
#define max_signed _mm512_max_epi32
#define add_bytes _mm512_add_epi8

static FL_ALWAYS_INLINE TARGET __m256i lesser_half(Vector words)
{
    return _mm256_min_epu32(_mm512_castsi512_si256(words), _mm512_extracti64x4_epi64(words, 1));
}

static FL_ALWAYS_INLINE TARGET __m128i least_of_each(Vector a, Vector b, Vector c, Vector d)
{
    return fl_least_of_each(lesser_half(a), lesser_half(b), lesser_half(c), lesser_half(d));
}

static FL_ALWAYS_INLINE TARGET Vector pack_bytes(Vector a, Vector b, Vector c, Vector d)
{
    return _mm512_packs_epi16(_mm512_packs_epi32(a, b), _mm512_packs_epi32(c, d));
}

static FL_ALWAYS_INLINE TARGET Vector repeat_low_bytes(Vector words)
{
    return _mm512_shuffle_epi8(words, _mm512_set4_epi32(0x0c0c0c0c, 0x08080808, 0x04040404, 0));
}

static FL_ALWAYS_INLINE TARGET Choice zero_bytes(Vector bytes)
{
    return _mm512_testn_epi8_mask(bytes, bytes);
}

static FL_ALWAYS_INLINE TARGET Vector take(Vector old, Choice chosen, Vector columns,
                                           const uint8_t *row)
{
    Vector window = _mm512_zextsi256_si512(_mm256_loadu_si256((const __m256i *)row));
    return _mm512_mask_permutexvar_epi8(old, chosen, columns, window);
}

/* Undoes the order that pack_bytes leaves. */
static FL_ALWAYS_INLINE TARGET void store_rows(Vector pixels, uint8_t *to, ptrdiff_t stride)
{
    Vector order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    Vector rows = _mm512_permutexvar_epi32(order, pixels);
    _mm_storeu_si128((__m128i *)to, _mm512_castsi512_si128(rows));
    _mm_storeu_si128((__m128i *)(to + stride), _mm512_extracti32x4_epi32(rows, 1));
    _mm_storeu_si128((__m128i *)(to + 2 * stride), _mm512_extracti32x4_epi32(rows, 2));
    _mm_storeu_si128((__m128i *)(to + 3 * stride), _mm512_extracti32x4_epi32(rows, 3));
}

#include "ops/kernels/x86/warp_shuffles.h"

#include "ops/kernels/warp_body.h"

TARGET void fl_warp_patches_avx512(const FlWarpJob *job)
{
    warp_patches(job);
}
#endif
