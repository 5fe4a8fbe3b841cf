#include "base/cpu.h"

#if FL_X86
#include <immintrin.h>
#include <string.h>

#include "codec/jpeg/x86/kernels.h"

#define KERNEL static FL_ALWAYS_INLINE FL_TARGET_AVX2

KERNEL __m256i load(const void *address)
{
    return _mm256_loadu_si256(address);
}

KERNEL void store(void *address, __m256i value)
{
    _mm256_storeu_si256(address, value);
}

FL_TARGET_AVX2 size_t fl_jpeg_unstuff_avx2(const uint8_t **source, const uint8_t *stop,
                                           uint8_t *out)
{
    const uint8_t *in = *source;
    const __m256i special = _mm256_set1_epi8(-1);
    size_t made = 0;
    while (in < stop) {
        __m256i first = load(in), second = load(in + 32);
        store(out + made, first);
        store(out + made + 32, second);
        uint64_t found = (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(first, special)) |
                         (uint64_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(second, special)) << 32;
        size_t left = stop - in;
        if (!found && left >= 64) {
            made += 64;
            in += 64;
            continue;
        }
        size_t plain = _tzcnt_u64(found) < left ? _tzcnt_u64(found) : left;
        made += plain;
        in += plain;
        if (in == stop || in[1] != 0)
            break;
        made++;
        in += 2;
    }
    *source = in;
    return made;
}

/* Multiplies a pair of inputs by their weights. */
KERNEL __m256i weigh(const __m256i in[4], const FlJpegWeights weights, int pair, int scale)
{
    return _mm256_madd_epi16(in[pair], _mm256_set1_epi32(weight_pair(weights, pair, scale)));
}

KERNEL __m256i odd_part(const __m256i in[4], const FlJpegWeights weights, int scale)
{
    return _mm256_add_epi32(weigh(in, weights, 2, scale), weigh(in, weights, 3, scale));
}

/* Makes one pass, which gives 8 or 4 outputs. */
KERNEL void transform(const __m256i in[4], __m256i *out, int size, int rounding)
{
    const FlJpegWeights *weights = size == 8 ? fl_jpeg_weights_8 : fl_jpeg_weights_4;
    int scale = size / 4, half = size / 2;
#pragma GCC unroll 2
    for (int i = 0; i < half / 2; i++) {
        /* Outputs i and j differ, in their even part, only in the sign of the second pair. */
        int j = half - 1 - i;
        __m256i first =
            _mm256_add_epi32(weigh(in, weights[i], 0, scale), _mm256_set1_epi32(rounding));
        __m256i second = weigh(in, weights[i], 1, scale);
        __m256i even = _mm256_add_epi32(first, second), odd = odd_part(in, weights[i], scale);
        out[i] = _mm256_add_epi32(even, odd);
        out[size - 1 - i] = _mm256_sub_epi32(even, odd);
        even = _mm256_sub_epi32(first, second), odd = odd_part(in, weights[j], scale);
        out[j] = _mm256_add_epi32(even, odd);
        out[size - 1 - j] = _mm256_sub_epi32(even, odd);
    }
}

KERNEL void scale_quantiser(const FlJpegBlockRow *row, __m256i quantiser[4], int bits)
{
    for (int i = 0; i < 4; i++)
        quantiser[i] = _mm256_slli_epi16(load(row->quantiser + 16 * i), bits);
}

KERNEL void load_terms(const int16_t *block, const __m256i quantiser[4], __m256i terms[4])
{
    for (int i = 0; i < 4; i++)
        terms[i] = _mm256_mullo_epi16(load(block + 16 * i), quantiser[i]);
}

/* Turns eight results of the first pass into the second's inputs, with a lane for each. */
KERNEL void transpose(const __m256i rows[8], __m256i pairs[4])
{
    __m256 packed[4];
    for (int i = 0; i < 4; i++)
        packed[i] = _mm256_castsi256_ps(_mm256_packs_epi32(_mm256_srai_epi32(rows[2 * i], 16),
                                                           _mm256_srai_epi32(rows[2 * i + 1], 16)));
    __m256i top_first = _mm256_castps_si256(_mm256_shuffle_ps(packed[0], packed[1], 0x88));
    __m256i top_second = _mm256_castps_si256(_mm256_shuffle_ps(packed[0], packed[1], 0xdd));
    __m256i bottom_first = _mm256_castps_si256(_mm256_shuffle_ps(packed[2], packed[3], 0x88));
    __m256i bottom_second = _mm256_castps_si256(_mm256_shuffle_ps(packed[2], packed[3], 0xdd));
    pairs[0] = _mm256_permute2x128_si256(top_first, bottom_first, 0x20);
    pairs[1] = _mm256_permute2x128_si256(top_second, bottom_second, 0x20);
    pairs[2] = _mm256_permute2x128_si256(top_first, bottom_first, 0x31);
    pairs[3] = _mm256_permute2x128_si256(top_second, bottom_second, 0x31);
}

/* Returns two columns of the second pass, as a pair of 16-bit levels in each lane. */
KERNEL __m256i levels(const __m256i columns[2])
{
    return _mm256_srai_epi16(
        _mm256_blend_epi16(_mm256_srli_epi32(columns[0], 16), columns[1], 0xaa), SAMPLE_SHIFT);
}

/* Gives rows 0, 1, 4, 5, and then rows 2, 3, 6, 7. */
KERNEL void transform_block(const int16_t *block, const __m256i quantiser[4], __m256i samples[2])
{
    __m256i in[4], out[8];
    load_terms(block, quantiser, in);
    transform(in, out, 8, COLUMN_ROUNDING);
    transpose(out, in);
    transform(in, out, 8, ROW_ROUNDING);
    __m256i outer = _mm256_packus_epi16(levels(out), levels(out + 4));
    __m256i inner = _mm256_packus_epi16(levels(out + 2), levels(out + 6));
    __m256i left = _mm256_unpacklo_epi16(outer, inner), right = _mm256_unpackhi_epi16(outer, inner);
    samples[0] = _mm256_unpacklo_epi32(left, right);
    samples[1] = _mm256_unpackhi_epi32(left, right);
}

KERNEL void store_halves(uint8_t *first, ptrdiff_t distance, __m256i value)
{
    _mm256_storeu2_m128i((__m128i *)(first + distance), (__m128i *)first, value);
}

FL_TARGET_AVX2 void fl_jpeg_inverse_dct_8_avx2(const FlJpegBlockRow *shared)
{
    FlJpegBlockRow row = *shared;
    __m256i quantiser[4];
    scale_quantiser(&row, quantiser, TERM_SCALE_BITS);
    for (; row.pairs > 0; row.pairs--, row.blocks += row.next_pair, row.samples += 16) {
        __m256i left[2], right[2];
        transform_block(row.blocks, quantiser, left);
        transform_block(row.blocks + row.second, quantiser, right);
        for (int i = 0; i < 2; i++) {
            uint8_t *out = row.samples + 2 * i * row.stride;
            store_halves(out, 4 * row.stride, _mm256_unpacklo_epi64(left[i], right[i]));
            store_halves(out + row.stride, 4 * row.stride,
                         _mm256_unpackhi_epi64(left[i], right[i]));
        }
    }
}

FL_TARGET_AVX2 void fl_jpeg_inverse_dct_4_avx2(const FlJpegBlockRow *shared)
{
    FlJpegBlockRow row = *shared;
    __m256i quantiser[4], in[4], out[8];
    scale_quantiser(&row, quantiser, TERM_SCALE_BITS);
    for (; row.pairs > 0; row.pairs--, row.blocks += row.next_pair, row.samples += 8) {
        for (int i = 0; i < 2; i++) {
            load_terms(row.blocks + i * row.second, quantiser, in);
            transform(in, out + 4 * i, 4, COLUMN_ROUNDING);
        }
        transpose(out, in);
        transform(in, out, 4, ROW_ROUNDING);
        __m256i left = levels(out), right = levels(out + 2);
        __m256i blocks = _mm256_packus_epi16(_mm256_unpacklo_epi32(left, right),
                                             _mm256_unpackhi_epi32(left, right));
        uint8_t rows[4][8];
        store(rows, _mm256_permutevar8x32_epi32(blocks, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
        for (int y = 0; y < 4; y++)
            memcpy(row.samples + y * row.stride, rows[y], 8);
    }
}

/* Returns the first pass of the 2 by 2 transform, as 16 words: column ranks 0 to 3 of the upper row
 * and of the lower, then ranks 4 to 7. Its largest weight fits 16 bits only when negated. */
KERNEL __m256i halve_columns(const int16_t *block, const __m256i quantiser[4])
{
    __m256i in[4];
    load_terms(block, quantiser, in);
    __m256i even = _mm256_sub_epi32(_mm256_set1_epi32(1 << (FL_JPEG_COLUMN_SHIFT + 1)),
                                    weigh(in, fl_jpeg_weights_2[0], 0, -1));
    __m256i odd = odd_part(in, fl_jpeg_weights_2[0], 1);
    return _mm256_packs_epi32(
        _mm256_srai_epi32(_mm256_add_epi32(even, odd), FL_JPEG_COLUMN_SHIFT + 2),
        _mm256_srai_epi32(_mm256_sub_epi32(even, odd), FL_JPEG_COLUMN_SHIFT + 2));
}

FL_TARGET_AVX2 void fl_jpeg_inverse_dct_2_avx2(const FlJpegBlockRow *shared)
{
    FlJpegBlockRow row = *shared;
    __m256i quantiser[4];
    scale_quantiser(&row, quantiser, 0);
    int dc = weight_pair(fl_jpeg_weights_2[0], 0, -1);
    int low = weight_pair(fl_jpeg_weights_2[0], 2, 1),
        high = weight_pair(fl_jpeg_weights_2[0], 3, 1);
    __m256i weights = _mm256_setr_epi32(dc, 0, dc, 0, low, high, low, high);
    __m128i rounding = _mm_set1_epi32((2 * 128 + 1) << (FL_JPEG_ROW_SHIFT + 1));
    __m128i by_row = _mm_setr_epi8(0, 4, 2, 6, 1, 5, 3, 7, 0, 0, 0, 0, 0, 0, 0, 0);
    for (; row.pairs > 0; row.pairs--, row.blocks += row.next_pair, row.samples += 4) {
        __m256i parts = _mm256_hadd_epi32(
            _mm256_madd_epi16(halve_columns(row.blocks, quantiser), weights),
            _mm256_madd_epi16(halve_columns(row.blocks + row.second, quantiser), weights));
        __m128i even = _mm_sub_epi32(rounding, _mm256_castsi256_si128(parts));
        __m128i odd = _mm256_extracti128_si256(parts, 1);
        __m128i words =
            _mm_packs_epi32(_mm_srai_epi32(_mm_add_epi32(even, odd), FL_JPEG_ROW_SHIFT + 2),
                            _mm_srai_epi32(_mm_sub_epi32(even, odd), FL_JPEG_ROW_SHIFT + 2));
        __m128i rows = _mm_shuffle_epi8(_mm_packus_epi16(words, words), by_row);
        int upper = _mm_cvtsi128_si32(rows), lower = _mm_extract_epi32(rows, 1);
        memcpy(row.samples, &upper, 4);
        memcpy(row.samples + row.stride, &lower, 4);
    }
}

/* Returns one output for each two neighbours from `at`, weighted `left` to `right`. */
KERNEL __m256i blend(const FlJpegUpsampling *rows, int at, int left, int right, __m256i bias)
{
    __m256i near = _mm256_maddubs_epi16(load(rows->near + at),
                                        _mm256_set1_epi16((short)(3 * (right << 8 | left))));
    __m256i far =
        _mm256_maddubs_epi16(load(rows->far + at), _mm256_set1_epi16((short)(right << 8 | left)));
    return _mm256_srli_epi16(_mm256_add_epi16(_mm256_add_epi16(near, far), bias), 4);
}

FL_TARGET_AVX2 void fl_jpeg_upsample_avx2(const FlJpegUpsampling *shared, uint8_t *out)
{
    FlJpegUpsampling rows = *shared;
    __m256i even = _mm256_set1_epi16((short)rows.even_bias),
            odd = _mm256_set1_epi16((short)rows.odd_bias);
    for (int i = 0; i < rows.count; i += 32) {
        __m256i first = _mm256_or_si256(blend(&rows, i - 1, 1, 3, even),
                                        _mm256_slli_epi16(blend(&rows, i, 3, 1, odd), 8));
        __m256i second = _mm256_or_si256(blend(&rows, i, 1, 3, even),
                                         _mm256_slli_epi16(blend(&rows, i + 1, 3, 1, odd), 8));
        __m256i low = _mm256_unpacklo_epi16(first, second),
                high = _mm256_unpackhi_epi16(first, second);
        store(out + 2 * i, _mm256_permute2x128_si256(low, high, 0x20));
        store(out + 2 * i + 32, _mm256_permute2x128_si256(low, high, 0x31));
    }
}

KERNEL __m256i green_part(__m256i chroma_pairs)
{
    __m256i weights =
        _mm256_set1_epi32(word_pair(FL_JPEG_CB_TO_GREEN, FL_JPEG_CR_TO_GREEN + 65536));
    return _mm256_srai_epi32(
        _mm256_add_epi32(_mm256_madd_epi16(chroma_pairs, weights), _mm256_set1_epi32(1 << 15)), 16);
}

KERNEL void convert_words(__m256i luma, __m256i cb, __m256i cr, __m256i rgb[3])
{
    cb = _mm256_sub_epi16(cb, _mm256_set1_epi16(128));
    cr = _mm256_sub_epi16(cr, _mm256_set1_epi16(128));
    __m256i green = _mm256_packs_epi32(green_part(_mm256_unpacklo_epi16(cb, cr)),
                                       green_part(_mm256_unpackhi_epi16(cb, cr)));
    rgb[0] = _mm256_add_epi16(_mm256_add_epi16(luma, cr),
                              _mm256_mulhrs_epi16(cr, _mm256_set1_epi16(RED_FRACTION)));
    rgb[1] = _mm256_add_epi16(_mm256_sub_epi16(luma, cr), green);
    rgb[2] = _mm256_add_epi16(_mm256_add_epi16(luma, _mm256_add_epi16(cb, cb)),
                              _mm256_mulhrs_epi16(cb, _mm256_set1_epi16(BLUE_FRACTION)));
}

FL_TARGET_AVX2 void fl_jpeg_to_rgb_avx2(const uint8_t *const ycbcr[3], uint8_t *const rgb[3],
                                        int count)
{
    const uint8_t *in[3] = {ycbcr[0], ycbcr[1], ycbcr[2]};
    uint8_t *out[3] = {rgb[0], rgb[1], rgb[2]};
    const __m256i zero = _mm256_setzero_si256();
    for (int x = 0; x < count; x += 32) {
        __m256i luma = load(in[0] + x), cb = load(in[1] + x), cr = load(in[2] + x), low[3], high[3];
        convert_words(_mm256_unpacklo_epi8(luma, zero), _mm256_unpacklo_epi8(cb, zero),
                      _mm256_unpacklo_epi8(cr, zero), low);
        convert_words(_mm256_unpackhi_epi8(luma, zero), _mm256_unpackhi_epi8(cb, zero),
                      _mm256_unpackhi_epi8(cr, zero), high);
        for (int c = 0; c < 3; c++)
            store(out[c] + x, _mm256_packus_epi16(low[c], high[c]));
    }
}
#endif
