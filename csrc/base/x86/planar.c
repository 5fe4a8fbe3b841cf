#include "base/x86/planar.h"

#if FL_X86
#include <immintrin.h>

#include "base/numeric.h"

FL_TARGET_AVX2 void fl_split_avx2(uint8_t *const rows[3], const uint8_t *pixels, int width,
                                  int pixel_size)
{
    /* A lane holds four pixels, to be sorted into four reds, four greens and four blues. Upper
     * lanes are loaded so that they end with their pixels, and nothing beyond is read. */
    int lead = 16 - 4 * pixel_size;
    __m128i lower = pixel_size == 3
                        ? _mm_setr_epi8(0, 3, 6, 9, 1, 4, 7, 10, 2, 5, 8, 11, 0, 0, 0, 0)
                        : _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 0, 0, 0, 0);
    __m256i order = _mm256_setr_m128i(lower, _mm_add_epi8(lower, _mm_set1_epi8(lead)));
    uint8_t *red = rows[0], *green = rows[1], *blue = rows[2];

    for (int start = 0; start < width; start += FL_SPLIT_AVX2_STEP) {
        int x = fl_min(start, width - FL_SPLIT_AVX2_STEP);
        __m256i sorted[4];
        for (int i = 0; i < 4; i++) {
            const uint8_t *from = pixels + (x + 4 * i) * pixel_size;
            sorted[i] = _mm256_shuffle_epi8(
                _mm256_loadu2_m128i((const __m128i *)(from + 16 * pixel_size - lead),
                                    (const __m128i *)from),
                order);
        }
        __m256i red_green[2] = {_mm256_unpacklo_epi32(sorted[0], sorted[1]),
                                _mm256_unpacklo_epi32(sorted[2], sorted[3])};
        _mm256_storeu_si256((__m256i *)(red + x),
                            _mm256_unpacklo_epi64(red_green[0], red_green[1]));
        _mm256_storeu_si256((__m256i *)(green + x),
                            _mm256_unpackhi_epi64(red_green[0], red_green[1]));
        _mm256_storeu_si256((__m256i *)(blue + x),
                            _mm256_unpacklo_epi64(_mm256_unpackhi_epi32(sorted[0], sorted[1]),
                                                  _mm256_unpackhi_epi32(sorted[2], sorted[3])));
    }
}

/* Loads up to 64 bytes from `offset`, of which those from `size` on are not touched. */
FL_TARGET_AVX512 static FL_ALWAYS_INLINE __m512i load_within(const uint8_t *bytes, int offset,
                                                             int size)
{
    __mmask64 mask = _bzhi_u64(~0ULL, fl_clamp(size - offset, 0, 64));
    return _mm512_maskz_loadu_epi8(mask, bytes + offset);
}

FL_TARGET_AVX512 void fl_split_avx512(uint8_t *const rows[3], const uint8_t *pixels, int width,
                                      int pixel_size)
{
    __m512i counting = _mm512_set_epi64(0x1f1e1d1c1b1a1918, 0x1716151413121110, 0x0f0e0d0c0b0a0908,
                                        0x0706050403020100, 0x1f1e1d1c1b1a1918, 0x1716151413121110,
                                        0x0f0e0d0c0b0a0908, 0x0706050403020100);
    /* No product exceeds a byte, so a multiplication of words serves. */
    __m512i reds = _mm512_mullo_epi16(counting, _mm512_set1_epi16(pixel_size));
    __m512i reds_greens = _mm512_mask_add_epi8(reds, ~0ULL << 32, reds, _mm512_set1_epi8(1));
    __m512i blues = _mm512_add_epi8(reds, _mm512_set1_epi8(2));
    uint8_t *red = rows[0], *green = rows[1], *blue = rows[2];
    int size = width * pixel_size;

    for (int x = 0; x < width; x += 32) {
        __m512i first = load_within(pixels, x * pixel_size, size);
        __m512i second = load_within(pixels, x * pixel_size + 64, size);
        __m512i pair = _mm512_permutex2var_epi8(first, reds_greens, second);
        _mm256_storeu_si256((__m256i *)(red + x), _mm512_castsi512_si256(pair));
        _mm256_storeu_si256((__m256i *)(green + x), _mm512_extracti64x4_epi64(pair, 1));
        _mm256_storeu_si256((__m256i *)(blue + x),
                            _mm512_castsi512_si256(_mm512_permutex2var_epi8(first, blues, second)));
    }
}
#endif
