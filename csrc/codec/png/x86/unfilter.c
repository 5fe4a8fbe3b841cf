/* A byte depends on the pixel to its left, so one row cannot fill a vector. Here each lane takes a
 * row of its own, one pixel behind the row above. The step one pixel earlier then holds the left
 * neighbour in the same lane, and the upper neighbour in the lane before. */
#include "codec/png/unfilter.h"

#include "base/cpu.h"

#if FL_X86
#include <immintrin.h>

#include "base/numeric.h"

enum { LANES = FL_PNG_GROUP, PAST = FL_PNG_MAX_PIXEL_SIZE };

/* Each mask is set in the lanes whose filter uses that neighbour, or that formula. */
typedef struct Masks {
    __m128i left, above, corner, average;
} Masks;

FL_TARGET_AVX2 static FL_ALWAYS_INLINE __m128i interleave(__m128i a, __m128i b, int bytes, int high)
{
    if (bytes == 1)
        return high ? _mm_unpackhi_epi8(a, b) : _mm_unpacklo_epi8(a, b);
    if (bytes == 2)
        return high ? _mm_unpackhi_epi16(a, b) : _mm_unpacklo_epi16(a, b);
    if (bytes == 4)
        return high ? _mm_unpackhi_epi32(a, b) : _mm_unpacklo_epi32(a, b);
    return high ? _mm_unpackhi_epi64(a, b) : _mm_unpacklo_epi64(a, b);
}

/* Transposes four vectors as a matrix of 4 by 4 blocks, each made of elements of `bytes`. */
FL_TARGET_AVX2 static FL_ALWAYS_INLINE void interleave_four(__m128i to[4], const __m128i *from,
                                                            int step, int bytes)
{
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++)
        to[i] =
            interleave(interleave(from[0], from[step], bytes, i / 2),
                       interleave(from[2 * step], from[3 * step], bytes, i / 2), 2 * bytes, i % 2);
}

FL_TARGET_AVX2 static FL_ALWAYS_INLINE void transpose(__m128i to[LANES], const __m128i from[LANES])
{
    __m128i half[LANES];
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++)
        interleave_four(half + 4 * i, from + 4 * i, 1, 1);
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++)
        interleave_four(to + 4 * i, half + i, 4, 4);
}

/* Sets the lanes in which `a` is at most half of `b`. */
FL_TARGET_AVX2 static FL_ALWAYS_INLINE __m128i is_within_half(__m128i a, __m128i b)
{
    return _mm_cmpeq_epi8(_mm_subs_epu8(a, _mm_subs_epu8(b, a)), _mm_setzero_si128());
}

/* Paeth's estimate mirrors the corner in the midpoint of the other two. So the smaller of those
 * wins if the corner lies in the top third between them or above, and the larger in the opposite
 * case. */
FL_TARGET_AVX2 static FL_ALWAYS_INLINE __m128i paeth(__m128i left, __m128i above, __m128i corner)
{
    __m128i low = _mm_min_epu8(left, above), high = _mm_max_epu8(left, above);
    __m128i over_low = _mm_subs_epu8(corner, low), under_high = _mm_subs_epu8(high, corner);
    return _mm_blendv_epi8(_mm_blendv_epi8(corner, low, is_within_half(under_high, over_low)), high,
                           is_within_half(over_low, under_high));
}

/* With its other neighbours set to zero, Paeth's predictor is that of None, Sub or Up. */
FL_TARGET_AVX2 static FL_ALWAYS_INLINE __m128i predict(const Masks *masks, __m128i left,
                                                       __m128i above, __m128i corner,
                                                       bool has_average)
{
    __m128i value = paeth(left & masks->left, above & masks->above, corner & masks->corner);
    if (!has_average)
        return value;
    __m128i mean = _mm_sub_epi8(_mm_avg_epu8(left, above), (left ^ above) & _mm_set1_epi8(1));
    return value | (mean & masks->average);
}

FL_TARGET_AVX2 static FL_ALWAYS_INLINE void unfilter(const FlPngGroup *group, const Masks *masks,
                                                     int pixel_size, bool has_average)
{
    uint8_t *rows[LANES];
    for (int lane = 0; lane < LANES; lane++)
        rows[lane] = group->first + fl_min(lane, group->count) * group->stride - lane * pixel_size;
    const uint8_t *top = group->first - group->stride;
    size_t steps = group->size + (size_t)(group->count - 1) * pixel_size;
    /* Each holds the last steps of the tile before, and then this tile's. */
    __m128i values[PAST + LANES] = {0}, aboves[PAST + LANES] = {0};

    for (size_t start = 0; start < steps; start += LANES) {
        __m128i tile[LANES], filtered[LANES];
#pragma GCC unroll 16
        for (int lane = 0; lane < LANES; lane++)
            tile[lane] = _mm_loadu_si128((const void *)(rows[lane] + start));
        transpose(filtered, tile);
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++) {
            __m128i left = values[PAST + i - pixel_size], corner = aboves[PAST + i - pixel_size];
            __m128i ending_above = _mm_loadu_si128((const void *)(top + start + i - (LANES - 1)));
            __m128i above = aboves[PAST + i] = _mm_alignr_epi8(left, ending_above, LANES - 1);
            values[PAST + i] =
                _mm_add_epi8(filtered[i], predict(masks, left, above, corner, has_average));
        }
        transpose(tile, values + PAST);
#pragma GCC unroll 16
        for (int lane = 0; lane < LANES; lane++)
            _mm_storeu_si128((void *)(rows[lane] + start), tile[lane]);
#pragma GCC unroll 8
        for (int i = 0; i < PAST; i++) {
            values[i] = values[LANES + i];
            aboves[i] = aboves[LANES + i];
        }
    }
}

FL_TARGET_AVX2 void fl_png_unfilter_avx2(const FlPngGroup *group)
{
    __m128i lanes = _mm_setr_epi8(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    __m128i filters = _mm_loadu_si128((const void *)group->filters) &
                      _mm_cmplt_epi8(lanes, _mm_set1_epi8((char)group->count));
    __m128i is_paeth = _mm_cmpeq_epi8(filters, _mm_set1_epi8(FL_PNG_PAETH));
    Masks masks = {.left = is_paeth | _mm_cmpeq_epi8(filters, _mm_set1_epi8(FL_PNG_SUB)),
                   .above = is_paeth | _mm_cmpeq_epi8(filters, _mm_set1_epi8(FL_PNG_UP)),
                   .corner = is_paeth,
                   .average = _mm_cmpeq_epi8(filters, _mm_set1_epi8(FL_PNG_AVERAGE))};
    /* The commonest kinds get loops of their own, whose latest steps stay in registers. */
    bool has_average = _mm_movemask_epi8(masks.average);
    if (group->pixel_size == 3 && !has_average)
        unfilter(group, &masks, 3, false);
    else if (group->pixel_size == 3)
        unfilter(group, &masks, 3, true);
    else if (group->pixel_size == 1)
        unfilter(group, &masks, 1, true);
    else
        unfilter(group, &masks, group->pixel_size, true);
}
#endif
