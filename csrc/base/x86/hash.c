#include "base/hash_kernels.h"

#if FL_X86
#include <immintrin.h>

/* Adds the lanes of vector i to sums[i]. */
FL_TARGET_AVX2 static FL_ALWAYS_INLINE void add_lanes(uint64_t *sums, const __m256i lanes[4])
{
    __m256i first = _mm256_add_epi64(_mm256_unpacklo_epi64(lanes[0], lanes[1]),
                                     _mm256_unpackhi_epi64(lanes[0], lanes[1]));
    __m256i second = _mm256_add_epi64(_mm256_unpacklo_epi64(lanes[2], lanes[3]),
                                      _mm256_unpackhi_epi64(lanes[2], lanes[3]));
    __m256i totals = _mm256_add_epi64(_mm256_permute2x128_si256(first, second, 0x20),
                                      _mm256_permute2x128_si256(first, second, 0x31));
    _mm256_storeu_si256((void *)sums, _mm256_add_epi64(totals, _mm256_loadu_si256((void *)sums)));
}

FL_TARGET_AVX2 void fl_hash_stripes_avx2(uint64_t sums[FL_HASH_PASSES], const uint8_t *data,
                                         size_t stripes, const uint32_t *key)
{
    __m256i lanes[FL_HASH_PASSES] = {0};
    for (size_t half = 0; half < 2 * stripes; half++, data += 32, key += 8) {
        __m256i words = _mm256_loadu_si256((const void *)data);
        for (int pass = 0; pass < FL_HASH_PASSES; pass++) {
            __m256i keyed = _mm256_add_epi32(
                words, _mm256_loadu_si256((const void *)(key + pass * FL_HASH_STRIPE_WORDS)));
            __m256i products = _mm256_mul_epu32(keyed, _mm256_shuffle_epi32(keyed, _MM_PERM_CDAB));
            lanes[pass] = _mm256_add_epi64(lanes[pass], products);
        }
    }
    add_lanes(sums, lanes);
}

FL_TARGET_AVX512 void fl_hash_stripes_avx512(uint64_t sums[FL_HASH_PASSES], const uint8_t *data,
                                             size_t stripes, const uint32_t *key)
{
    __m512i lanes[FL_HASH_PASSES] = {0};
    for (size_t i = 0; i < stripes; i++, data += FL_HASH_STRIPE, key += FL_HASH_STRIPE_WORDS) {
        __m512i words = _mm512_loadu_si512(data);
        for (int pass = 0; pass < FL_HASH_PASSES; pass++) {
            __m512i keyed =
                _mm512_add_epi32(words, _mm512_loadu_si512(key + pass * FL_HASH_STRIPE_WORDS));
            __m512i products = _mm512_mul_epu32(keyed, _mm512_shuffle_epi32(keyed, _MM_PERM_CDAB));
            lanes[pass] = _mm512_add_epi64(lanes[pass], products);
        }
    }
    __m256i halves[FL_HASH_PASSES];
    for (int pass = 0; pass < FL_HASH_PASSES; pass++)
        halves[pass] = _mm256_add_epi64(_mm512_castsi512_si256(lanes[pass]),
                                        _mm512_extracti64x4_epi64(lanes[pass], 1));
    add_lanes(sums, halves);
}

#endif
