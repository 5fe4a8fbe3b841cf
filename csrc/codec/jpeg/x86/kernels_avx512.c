#include "base/cpu.h"

#if FL_X86
#include <immintrin.h>

#include "codec/jpeg/x86/kernels.h"

#define KERNEL static FL_ALWAYS_INLINE FL_TARGET_AVX512

/* Makes a table of the 32 values of `f`, for a permute of words. */
#define WORDS_4(f, i) f(i), f((i) + 1), f((i) + 2), f((i) + 3)
#define WORDS_16(f, i) WORDS_4(f, i), WORDS_4(f, (i) + 4), WORDS_4(f, (i) + 8), WORDS_4(f, (i) + 12)
#define WORDS(f, i) {WORDS_16(f, i), WORDS_16(f, (i) + 16)}

FL_TARGET_AVX512 size_t fl_jpeg_unstuff_avx512(const uint8_t **source, const uint8_t *stop,
                                               uint8_t *out)
{
    const uint8_t *in = *source;
    size_t made = 0;
    uint64_t stuffed = 0; /* It is 1 if the first byte is a stuffed zero. */
    for (; stop - in >= 64; in += 64) {
        __m512i bytes = _mm512_loadu_si512(in), following = _mm512_loadu_si512(in + 1);
        __mmask64 special = _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(-1));
        if (_mm512_mask_test_epi8_mask(special, following, following))
            break;
        uint64_t kept = ~((uint64_t)special << 1 | stuffed);
        _mm512_storeu_si512(out + made, _mm512_maskz_compress_epi8(kept, bytes));
        made += _mm_popcnt_u64(kept);
        stuffed = special >> 63;
    }
    *source = in + stuffed;
    return made + fl_jpeg_unstuff_avx2(source, stop, out + made);
}

KERNEL __m512i weights_of(int output, int pair)
{
    return _mm512_set1_epi32(weight_pair(fl_jpeg_weights_8[output], pair, 2));
}

KERNEL void transform(const __m512i in[4], __m512i out[8], int rounding)
{
    __m512i first[2];
    for (int i = 0; i < 2; i++)
        first[i] = _mm512_dpwssd_epi32(_mm512_set1_epi32(rounding), in[0], weights_of(i, 0));
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
        __m512i even = _mm512_dpwssd_epi32(first[i == 1 || i == 2], in[1], weights_of(i, 1));
        __m512i odd = _mm512_dpwssd_epi32(_mm512_madd_epi16(in[2], weights_of(i, 2)), in[3],
                                          weights_of(i, 3));
        out[i] = _mm512_add_epi32(even, odd);
        out[7 - i] = _mm512_sub_epi32(even, odd);
    }
}

/* Takes two rows of both blocks, and gives a quarter for each pair of columns, by block and then
 * row. */
#define BY_PAIR(i) ((i) / 2 % 2 * 32 + ((i) / 4 % 2 * 8 + (i) / 8 * 2 + (i) % 2) * 2 + 1)

/* The second pass's lanes go by pair of rows, block and row. */
KERNEL void transpose(const __m512i rows[8], __m512i pairs[4])
{
    static const uint16_t by_pair[32] = WORDS(BY_PAIR, 0);
    __m512i two[4];
    for (int i = 0; i < 4; i++)
        two[i] =
            _mm512_permutex2var_epi16(rows[2 * i], _mm512_loadu_si512(by_pair), rows[2 * i + 1]);
    __m512i top_even = _mm512_shuffle_i32x4(two[0], two[1], 0x44);
    __m512i top_odd = _mm512_shuffle_i32x4(two[0], two[1], 0xee);
    __m512i bottom_even = _mm512_shuffle_i32x4(two[2], two[3], 0x44);
    __m512i bottom_odd = _mm512_shuffle_i32x4(two[2], two[3], 0xee);
    pairs[0] = _mm512_shuffle_i32x4(top_even, bottom_even, 0x88);
    pairs[1] = _mm512_shuffle_i32x4(top_even, bottom_even, 0xdd);
    pairs[2] = _mm512_shuffle_i32x4(top_odd, bottom_odd, 0x88);
    pairs[3] = _mm512_shuffle_i32x4(top_odd, bottom_odd, 0xdd);
}

/* Returns two columns of the second pass, as a pair of 16-bit levels in each lane. */
KERNEL __m512i levels(const __m512i columns[2])
{
    __m512i upper_halves = _mm512_set4_epi32(0x0f0e, 0x0b0a, 0x0706, 0x0302);
    return _mm512_srai_epi16(
        _mm512_mask_shuffle_epi8(columns[1], 0x3333333333333333, columns[0], upper_halves),
        SAMPLE_SHIFT);
}

/* Turns the packed left and right halves of both blocks into rows of 16 samples. */
#define BY_ROW(i) ((i) / 2 % 2 * 32 + (i) / 16 * 8 + (i) % 2 * 4 + (i) / 4 % 2 * 2 + (i) / 8 % 2)

KERNEL void store_four_rows(uint8_t *out, ptrdiff_t stride, __m512i rows)
{
    _mm_storeu_si128((__m128i *)out, _mm512_castsi512_si128(rows));
    _mm_storeu_si128((__m128i *)(out + stride), _mm512_extracti32x4_epi32(rows, 1));
    _mm_storeu_si128((__m128i *)(out + 2 * stride), _mm512_extracti32x4_epi32(rows, 2));
    _mm_storeu_si128((__m128i *)(out + 3 * stride), _mm512_extracti32x4_epi32(rows, 3));
}

KERNEL __m512i load_halves(const int16_t *low, const int16_t *high)
{
    return _mm512_inserti64x4(_mm512_castsi256_si512(_mm256_loadu_si256((const __m256i *)low)),
                              _mm256_loadu_si256((const __m256i *)high), 1);
}

FL_TARGET_AVX512 void fl_jpeg_inverse_dct_8_avx512(const FlJpegBlockRow *shared)
{
    static const uint16_t by_row[2][32] = {WORDS(BY_ROW, 0), WORDS(BY_ROW, 32)};
    FlJpegBlockRow row = *shared;
    __m512i quantiser[4], in[4], out[8];
    for (int i = 0; i < 4; i++)
        quantiser[i] = _mm512_slli_epi16(
            load_halves(row.quantiser + 16 * i, row.quantiser + 16 * i), TERM_SCALE_BITS);
    for (; row.pairs > 0; row.pairs--, row.blocks += row.next_pair, row.samples += 16) {
        for (int i = 0; i < 4; i++)
            in[i] = _mm512_mullo_epi16(
                load_halves(row.blocks + 16 * i, row.blocks + row.second + 16 * i), quantiser[i]);
        transform(in, out, COLUMN_ROUNDING);
        transpose(out, in);
        transform(in, out, ROW_ROUNDING);
        __m512i left = _mm512_packus_epi16(levels(out), levels(out + 2));
        __m512i right = _mm512_packus_epi16(levels(out + 4), levels(out + 6));
        for (int i = 0; i < 2; i++)
            store_four_rows(row.samples + 4 * i * row.stride, row.stride,
                            _mm512_permutex2var_epi16(left, _mm512_loadu_si512(by_row[i]), right));
    }
}

/* Returns, in sixteenths, one output for each two neighbours from `at`, weighted `left` to
 * `right`. */
KERNEL __m512i blend(const FlJpegUpsampling *rows, int at, int left, int right, int bias)
{
    __m512i near = _mm512_maddubs_epi16(_mm512_loadu_si512(rows->near + at),
                                        _mm512_set1_epi16((short)(3 * (right << 8 | left))));
    __m512i far = _mm512_maddubs_epi16(_mm512_loadu_si512(rows->far + at),
                                       _mm512_set1_epi16((short)(right << 8 | left)));
    return _mm512_add_epi16(_mm512_add_epi16(near, far), _mm512_set1_epi16((short)bias));
}

/* Returns both outputs of every second input from `at`. */
KERNEL __m512i doubled(const FlJpegUpsampling *rows, int at)
{
    return _mm512_mask_blend_epi8(0xaaaaaaaaaaaaaaaa,
                                  _mm512_srli_epi16(blend(rows, at - 1, 1, 3, rows->even_bias), 4),
                                  _mm512_slli_epi16(blend(rows, at, 3, 1, rows->odd_bias), 4));
}

#define INTERLEAVED(i) ((i) % 2 * 32 + (i) / 2)

FL_TARGET_AVX512 void fl_jpeg_upsample_avx512(const FlJpegUpsampling *shared, uint8_t *out)
{
    static const uint16_t interleaved[2][32] = {WORDS(INTERLEAVED, 0), WORDS(INTERLEAVED, 32)};
    FlJpegUpsampling rows = *shared;
    for (int i = 0; i < rows.count; i += 64) {
        __m512i first = doubled(&rows, i), second = doubled(&rows, i + 1);
        for (int half = 0; half < 2; half++)
            _mm512_storeu_si512(
                out + 2 * i + 64 * half,
                _mm512_permutex2var_epi16(first, _mm512_loadu_si512(interleaved[half]), second));
    }
}

KERNEL __m512i green_part(__m512i chroma_pairs)
{
    __m512i weights =
        _mm512_set1_epi32(word_pair(FL_JPEG_CB_TO_GREEN, FL_JPEG_CR_TO_GREEN + 65536));
    return _mm512_srai_epi32(_mm512_dpwssd_epi32(_mm512_set1_epi32(1 << 15), chroma_pairs, weights),
                             16);
}

KERNEL void convert_words(__m512i luma, __m512i cb, __m512i cr, __m512i rgb[3])
{
    cb = _mm512_sub_epi16(cb, _mm512_set1_epi16(128));
    cr = _mm512_sub_epi16(cr, _mm512_set1_epi16(128));
    __m512i green = _mm512_packs_epi32(green_part(_mm512_unpacklo_epi16(cb, cr)),
                                       green_part(_mm512_unpackhi_epi16(cb, cr)));
    rgb[0] = _mm512_add_epi16(_mm512_add_epi16(luma, cr),
                              _mm512_mulhrs_epi16(cr, _mm512_set1_epi16(RED_FRACTION)));
    rgb[1] = _mm512_add_epi16(_mm512_sub_epi16(luma, cr), green);
    rgb[2] = _mm512_add_epi16(_mm512_add_epi16(luma, _mm512_add_epi16(cb, cb)),
                              _mm512_mulhrs_epi16(cb, _mm512_set1_epi16(BLUE_FRACTION)));
}

FL_TARGET_AVX512 void fl_jpeg_to_rgb_avx512(const uint8_t *const ycbcr[3], uint8_t *const rgb[3],
                                            int count)
{
    const uint8_t *in[3] = {ycbcr[0], ycbcr[1], ycbcr[2]};
    uint8_t *out[3] = {rgb[0], rgb[1], rgb[2]};
    const __m512i zero = _mm512_setzero_si512();
    for (int x = 0; x < count; x += 64) {
        __m512i luma = _mm512_loadu_si512(in[0] + x), low[3], high[3];
        __m512i cb = _mm512_loadu_si512(in[1] + x), cr = _mm512_loadu_si512(in[2] + x);
        convert_words(_mm512_unpacklo_epi8(luma, zero), _mm512_unpacklo_epi8(cb, zero),
                      _mm512_unpacklo_epi8(cr, zero), low);
        convert_words(_mm512_unpackhi_epi8(luma, zero), _mm512_unpackhi_epi8(cb, zero),
                      _mm512_unpackhi_epi8(cr, zero), high);
        for (int c = 0; c < 3; c++)
            _mm512_storeu_si512(out[c] + x, _mm512_packus_epi16(low[c], high[c]));
    }
}
#endif
