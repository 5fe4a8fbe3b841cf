/* A weight is three signed base-256 digits, so that vpdpbusd applies one digit of four taps to
 * sixteen outputs. Each digit's sum is shifted down into the next, which loses only bits that the
 * final rounding would drop. */
#include "ops/kernels/resize_passes.h"

#if FL_X86
#include <immintrin.h>

#include "base/numeric.h"

#define KERNEL FL_TARGET_AVX512 static FL_ALWAYS_INLINE

enum { GROUP = 16, DIGITS = 3, VECTORS = 4 };

/* Four taps of a group of outputs: each int32 holds the same digit of the four weights. A group's
 * quads follow each other. */
typedef struct Quad {
    _Alignas(64) int32_t digit[DIGITS][GROUP];
} Quad;

static int quads_of(const FlTaps *taps)
{
    return (taps->taps + 3) / 4;
}

static int groups_of(const FlTaps *taps)
{
    return (taps->count + GROUP - 1) / GROUP;
}

static __mmask16 outputs_in(const FlTaps *taps, int group)
{
    return (__mmask16)((1 << fl_min(taps->count - group * GROUP, GROUP)) - 1);
}

FL_TARGET_AVX512 static const Quad *pack_weights(const FlTaps *taps, FlArena *arena)
{
    int quads = quads_of(taps), groups = groups_of(taps);
    Quad *packed = fl_arena_alloc(arena, sizeof *packed * quads * groups), *quad = packed;
    if (!packed)
        return NULL;
    const __m512i bias = _mm512_set1_epi32(0x8080);
    const __m512i first_bytes = _mm512_set4_epi32(0x0c0c0c0c, 0x08080808, 0x04040404, 0);
    for (int group = 0; group < groups; group++) {
        for (int q = 0; q < quads; q++, quad++) {
            __m512i planes[DIGITS] = {0};
            for (int t = 0; t < fl_min(4, taps->taps - 4 * q); t++) {
                __m512i weights = _mm512_maskz_loadu_epi32(
                    outputs_in(taps, group),
                    taps->fixed + (size_t)(4 * q + t) * taps->count + group * GROUP);
                __m512i digits = _mm512_xor_si512(_mm512_add_epi32(weights, bias), bias);
                for (int d = 0; d < DIGITS; d++)
                    planes[d] =
                        _mm512_mask_shuffle_epi8(planes[d], 0x1111111111111111ull << t,
                                                 _mm512_srli_epi32(digits, 8 * d), first_bytes);
            }
            for (int d = 0; d < DIGITS; d++)
                _mm512_store_si512(quad->digit[d], planes[d]);
        }
    }
    return packed;
}

typedef struct Digits {
    __m512i low, middle, high;
} Digits;

KERNEL void add_quad(Digits sums[VECTORS], const __m512i inputs[VECTORS], Digits weights)
{
    for (int i = 0; i < VECTORS; i++) {
        sums[i].low = _mm512_dpbusd_epi32(sums[i].low, inputs[i], weights.low);
        sums[i].middle = _mm512_dpbusd_epi32(sums[i].middle, inputs[i], weights.middle);
        sums[i].high = _mm512_dpbusd_epi32(sums[i].high, inputs[i], weights.high);
    }
}

KERNEL __m512i carry(__m512i lower, __m512i sum)
{
    return _mm512_add_epi32(_mm512_srai_epi32(lower, 8), sum);
}

/* Adds the last quad and rounds. Each 128-bit lane gets four levels from each vector. */
KERNEL __m512i finish(const Digits sums[VECTORS], const __m512i inputs[VECTORS], Digits weights)
{
    __m512i totals[VECTORS];
    for (int i = 0; i < VECTORS; i++) {
        __m512i sum = _mm512_dpbusd_epi32(sums[i].low, inputs[i], weights.low);
        sum = _mm512_dpbusd_epi32(carry(sum, sums[i].middle), inputs[i], weights.middle);
        totals[i] = _mm512_dpbusd_epi32(carry(sum, sums[i].high), inputs[i], weights.high);
    }
    const __m512i unit = _mm512_set1_epi16(1 << (15 - (FL_WEIGHT_BITS - 16)));
    return _mm512_packus_epi16(_mm512_mulhrs_epi16(_mm512_packs_epi32(totals[0], totals[1]), unit),
                               _mm512_mulhrs_epi16(_mm512_packs_epi32(totals[2], totals[3]), unit));
}

/* ---- Down: 64 columns at a time ---- */

KERNEL Digits weights_of_output(const Quad *quad, int output)
{
    return (Digits){_mm512_set1_epi32(quad->digit[0][output]),
                    _mm512_set1_epi32(quad->digit[1][output]),
                    _mm512_set1_epi32(quad->digit[2][output])};
}

/* Of four rows, only `rows` exist; the others have no weight. */
KERNEL void interleave_rows(const uint8_t *in, ptrdiff_t stride, int rows, __m512i inputs[VECTORS])
{
    __m512i a = _mm512_loadu_si512(in);
    __m512i b = _mm512_loadu_si512(in + fl_min(1, rows - 1) * stride);
    __m512i c = _mm512_loadu_si512(in + fl_min(2, rows - 1) * stride);
    __m512i d = _mm512_loadu_si512(in + (rows - 1) * stride);
    __m512i ab_low = _mm512_unpacklo_epi8(a, b), ab_high = _mm512_unpackhi_epi8(a, b);
    __m512i cd_low = _mm512_unpacklo_epi8(c, d), cd_high = _mm512_unpackhi_epi8(c, d);
    inputs[0] = _mm512_unpacklo_epi16(ab_low, cd_low);
    inputs[1] = _mm512_unpackhi_epi16(ab_low, cd_low);
    inputs[2] = _mm512_unpacklo_epi16(ab_high, cd_high);
    inputs[3] = _mm512_unpackhi_epi16(ab_high, cd_high);
}

KERNEL void down_with(int quads, FlTaps taps, const Quad *packed, FlImage source, FlImage result)
{
    int last = quads - 1, last_rows = taps.taps - 4 * last;
    for (int c = 0; c < source.channels; c++) {
        for (unsigned y = 0; y < (unsigned)taps.count; y++) {
            const Quad *quad = packed + (size_t)(y / GROUP) * quads;
            const uint8_t *in = fl_image_row(&source, c, taps.first[y]);
            uint8_t *out = fl_image_row(&result, c, y);
            Digits last_weights = weights_of_output(quad + last, y % GROUP);
            for (int x = 0; x < result.width; x += 64) {
                Digits sums[VECTORS] = {0};
                __m512i inputs[VECTORS];
                for (int q = 0; q < last; q++) {
                    interleave_rows(in + x + 4 * q * source.stride, source.stride, 4, inputs);
                    add_quad(sums, inputs, weights_of_output(quad + q, y % GROUP));
                }
                interleave_rows(in + x + 4 * last * source.stride, source.stride, last_rows,
                                inputs);
                _mm512_store_si512(out + x, finish(sums, inputs, last_weights));
            }
        }
    }
}

FL_TARGET_AVX512 static void down(const FlTaps *taps, const void *packed, const FlImage *source,
                                  const FlImage *result)
{
    int quads = quads_of(taps);
    if (quads == 1)
        down_with(1, *taps, packed, *source, *result);
    else if (quads == 2)
        down_with(2, *taps, packed, *source, *result);
    else
        down_with(quads, *taps, packed, *source, *result);
}

bool fl_resize_down_avx512(const FlTaps *taps, const FlImage *source, const FlImage *result,
                           FlArena *arena)
{
    const Quad *packed = pack_weights(taps, arena);
    if (packed)
        down(taps, packed, source, result);
    return packed != NULL;
}

/* ---- Across: a group of columns in four rows at a time ---- */

/* Where each output's first four taps lie in the 64 bytes from its group's first input. False if
 * some do not. */
FL_TARGET_AVX512 static bool place_taps(const FlTaps *taps, __m512i *places)
{
    for (int group = 0; group < groups_of(taps); group++) {
        const int *first = taps->first + group * GROUP;
        __mmask16 outputs = outputs_in(taps, group);
        __m512i offsets = _mm512_maskz_sub_epi32(outputs, _mm512_maskz_loadu_epi32(outputs, first),
                                                 _mm512_set1_epi32(first[0]));
        if (_mm512_cmpgt_epi32_mask(offsets, _mm512_set1_epi32(64 - 4)))
            return false;
        places[group] = _mm512_add_epi32(_mm512_mullo_epi32(offsets, _mm512_set1_epi32(0x01010101)),
                                         _mm512_set1_epi32(0x03020100));
    }
    return true;
}

KERNEL Digits weights_of_group(const Quad *quad)
{
    return (Digits){_mm512_load_si512(quad->digit[0]), _mm512_load_si512(quad->digit[1]),
                    _mm512_load_si512(quad->digit[2])};
}

KERNEL void gather_taps(const uint8_t *const rows[VECTORS], ptrdiff_t x, __m512i places,
                        __m512i inputs[VECTORS])
{
    for (int i = 0; i < VECTORS; i++)
        inputs[i] = _mm512_permutexvar_epi8(places, _mm512_loadu_si512(rows[i] + x));
}

KERNEL void across_with(int quads, FlTaps taps, const Quad *packed, const __m512i *places,
                        FlImage source, FlImage result)
{
    const __m512i by_row = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    int last = quads - 1;
    for (int c = 0; c < source.channels; c++) {
        for (int y = 0; y < source.height; y += VECTORS) {
            const uint8_t *in[VECTORS];
            uint8_t *out[VECTORS];
            for (int i = 0; i < VECTORS; i++) {
                in[i] = fl_image_row(&source, c, fl_min(y + i, source.height - 1));
                out[i] = fl_image_row(&result, c, fl_min(y + i, source.height - 1));
            }
            const Quad *quad = packed;
            for (size_t x = 0; x < (size_t)taps.count; x += GROUP) {
                Digits sums[VECTORS] = {0};
                __m512i inputs[VECTORS], place = places[x / GROUP];
                for (int q = 0; q < last; q++) {
                    gather_taps(in, taps.first[x] + 4 * q, place, inputs);
                    add_quad(sums, inputs, weights_of_group(quad++));
                }
                gather_taps(in, taps.first[x] + 4 * last, place, inputs);
                __m512i levels = _mm512_permutexvar_epi32(
                    by_row, finish(sums, inputs, weights_of_group(quad++)));
                _mm_store_si128((__m128i *)(out[0] + x), _mm512_castsi512_si128(levels));
                _mm_store_si128((__m128i *)(out[1] + x), _mm512_extracti32x4_epi32(levels, 1));
                _mm_store_si128((__m128i *)(out[2] + x), _mm512_extracti32x4_epi32(levels, 2));
                _mm_store_si128((__m128i *)(out[3] + x), _mm512_extracti32x4_epi32(levels, 3));
            }
        }
    }
}

FL_TARGET_AVX512 bool fl_resize_across_avx512(const FlTaps *taps, const FlImage *source,
                                              const FlImage *result, FlArena *arena)
{
    const Quad *packed = pack_weights(taps, arena);
    __m512i *places = fl_arena_alloc(arena, sizeof *places * groups_of(taps));
    if (!packed || !places)
        return false;
    if (!place_taps(taps, places))
        return fl_resize_transposed(down, taps, packed, source, result, arena);
    int quads = quads_of(taps);
    if (quads == 1)
        across_with(1, *taps, packed, places, *source, *result);
    else if (quads == 2)
        across_with(2, *taps, packed, places, *source, *result);
    else
        across_with(quads, *taps, packed, places, *source, *result);
    return true;
}
#endif
