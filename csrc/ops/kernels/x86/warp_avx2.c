#include "ops/kernels/warp_job.h"

#if FL_X86
#include "ops/kernels/x86/warp_bounds.h"

#define TARGET FL_TARGET_AVX2
typedef __m256i Vector;
typedef __m256i Choice;
enum { LANES = 8, WINDOW = 16 };

#define all_words _mm256_set1_epi32
#define minus _mm256_sub_epi32
#define min_unsigned _mm256_min_epu32
#define max_signed _mm256_max_epi32
#define add_bytes _mm256_add_epi8
#define least_of_each fl_least_of_each

static FL_ALWAYS_INLINE TARGET Vector pack_bytes(Vector a, Vector b, Vector c, Vector d)
{
    return _mm256_packs_epi16(_mm256_packs_epi32(a, b), _mm256_packs_epi32(c, d));
}

static FL_ALWAYS_INLINE TARGET Vector repeat_low_bytes(Vector words)
{
    __m128i order = _mm_setr_epi32(0, 0x04040404, 0x08080808, 0x0c0c0c0c);
    return _mm256_shuffle_epi8(words, _mm256_broadcastsi128_si256(order));
}

static FL_ALWAYS_INLINE TARGET Choice zero_bytes(Vector bytes)
{
    return _mm256_cmpeq_epi8(bytes, _mm256_setzero_si256());
}

static FL_ALWAYS_INLINE TARGET Vector take(Vector old, Choice chosen, Vector columns,
                                           const uint8_t *row)
{
    Vector window = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)row));
    return _mm256_blendv_epi8(old, _mm256_shuffle_epi8(window, columns), chosen);
}

/* Undoes the order that pack_bytes leaves. */
static FL_ALWAYS_INLINE TARGET void store_rows(Vector pixels, uint8_t *to, ptrdiff_t stride)
{
    __m128i left = _mm256_castsi256_si128(pixels), right = _mm256_extracti128_si256(pixels, 1);
    __m128i upper = _mm_unpacklo_epi32(left, right), lower = _mm_unpackhi_epi32(left, right);
    _mm_storel_epi64((__m128i *)to, upper);
    _mm_storeh_pi((__m64 *)(to + stride), _mm_castsi128_ps(upper));
    _mm_storel_epi64((__m128i *)(to + 2 * stride), lower);
    _mm_storeh_pi((__m64 *)(to + 3 * stride), _mm_castsi128_ps(lower));
}

#include "ops/kernels/x86/warp_shuffles.h"

#include "ops/kernels/warp_body.h"

TARGET void fl_warp_patches_avx2(const FlWarpJob *job)
{
    warp_patches(job);
}
#endif
