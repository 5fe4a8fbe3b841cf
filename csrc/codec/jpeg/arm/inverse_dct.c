/* The first pass has a lane for each column, and multiplies rows by single weights. The second has
 * a lane for each output, and multiplies weights by single values of a row. So nothing is
 * transposed. */
#include "codec/jpeg/arm/kernels.h"

#if FL_ARM
#include <arm_neon.h>
#include <string.h>

#include "codec/jpeg/block.h"

#define KERNEL static FL_ALWAYS_INLINE

/* Terms and weights are scaled, as far as regular blocks allow, so that the first pass ends with
 * the upper half of each sum. */
typedef struct Transform {
    int16x8_t quantiser[8]; /* There is one for each row, by rank. */
    int16x8_t by_output[4]; /* The first pass's weights have a lane for each input. */
    int16x8_t by_input[4];  /* The second's have a lane for each output, and two inputs each. */
    int32x4_t centre;       /* Added to the first column, it raises every sample by 128. */
} Transform;

KERNEL int16x8_t narrow_weights(const FlJpegWeights weights, int scale)
{
    return vmulq_n_s16(
        vcombine_s16(vmovn_s32(vld1q_s32(weights)), vmovn_s32(vld1q_s32(weights + 4))),
        (int16_t)scale);
}

/* A compiler that sees the weights gives each a register of its own, and runs out of them. */
KERNEL int16x8_t opaque(int16x8_t value)
{
    __asm__("" : "+w"(value));
    return value;
}

/* Of `size` outputs, the later half have the weights of the earlier, with the odd ones negated. */
KERNEL int16x4_t weights_of_input(const FlJpegWeights *weights, int size, int rank)
{
    int16_t lanes[4];
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
        int weight = weights[i < size / 2 ? i : (size - 1 - i) & (size / 2 - 1)][rank];
        lanes[i] = (int16_t)(i >= size / 2 && rank >= 4 ? -weight : weight);
    }
    return vld1_s16(lanes);
}

KERNEL void prepare(Transform *transform, const FlJpegBlockRow *row, int size)
{
    const FlJpegWeights *weights = size == 8   ? fl_jpeg_weights_8
                                   : size == 4 ? fl_jpeg_weights_4
                                               : fl_jpeg_weights_2;
    int16_t term_scale = size == 2 ? 8 : 16;
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
        int16x8x2_t pair = vld2q_s16(row->quantiser + 16 * i);
        transform->quantiser[2 * i] = vmulq_n_s16(pair.val[0], term_scale);
        transform->quantiser[2 * i + 1] = vmulq_n_s16(pair.val[1], term_scale);
        transform->by_output[i] = opaque(narrow_weights(weights[i % (size / 2)], 1 + size / 8));
        transform->by_input[i] = opaque(vcombine_s16(weights_of_input(weights, size, i),
                                                     weights_of_input(weights, size, i + 4)));
    }
    transform->centre = (int32x4_t){128 << (FL_JPEG_ROW_SHIFT - 13 + 16)};
}

KERNEL void load_terms(const Transform *transform, const int16_t *block, int16x8_t terms[8])
{
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
        int16x8x2_t pair = vld2q_s16(block + 16 * i);
        terms[2 * i] = vmulq_s16(pair.val[0], transform->quantiser[2 * i]);
        terms[2 * i + 1] = vmulq_s16(pair.val[1], transform->quantiser[2 * i + 1]);
    }
}

/* These multiply the lower or upper half of a vector by one lane of another, and add the product
 * to a sum. They are macros because a lane must be a literal. */
#define PRODUCT(values, upper, factors, lane)                                                      \
    ((upper) ? vmull_high_laneq_s16(values, factors, lane)                                         \
             : vmull_laneq_s16(vget_low_s16(values), factors, lane))
#define ADD_PRODUCT(sum, values, upper, factors, lane)                                             \
    ((upper) ? vmlal_high_laneq_s16(sum, values, factors, lane)                                    \
             : vmlal_laneq_s16(sum, vget_low_s16(values), factors, lane))

KERNEL int32x4_t odd_part(const int16x8_t terms[8], bool upper, int16x8_t weights)
{
    int32x4_t sum = PRODUCT(terms[4], upper, weights, 4);
    sum = ADD_PRODUCT(sum, terms[5], upper, weights, 5);
    sum = ADD_PRODUCT(sum, terms[6], upper, weights, 6);
    return ADD_PRODUCT(sum, terms[7], upper, weights, 7);
}

/* Gives row i and its mirror image among `size`, from the even parts of their two halves. */
KERNEL void finish_rows(const Transform *transform, const int16x8_t terms[8],
                        const int32x4_t even[2], int i, int size, int16x8_t *rows)
{
    int32x4_t lower = odd_part(terms, false, transform->by_output[i]);
    int32x4_t upper = odd_part(terms, true, transform->by_output[i]);
    rows[i] = vraddhn_high_s32(vraddhn_s32(even[0], lower), even[1], upper);
    rows[size - 1 - i] = vrsubhn_high_s32(vrsubhn_s32(even[0], lower), even[1], upper);
}

/* Makes the first pass, which gives 8 or 4 rows. */
KERNEL void transform_columns(const Transform *transform, const int16_t *block, int size,
                              int16x8_t *rows)
{
    int16x8_t terms[8];
    load_terms(transform, block, terms);
#pragma GCC unroll 2
    for (int i = 0; i < size / 4; i++) {
        /* Two outputs differ, in their even part, only in the sign of the second pair of inputs. */
        int16x8_t weights = transform->by_output[i];
        int32x4_t sums[2], differences[2];
#pragma GCC unroll 2
        for (int upper = 0; upper < 2; upper++) {
            int32x4_t first = PRODUCT(terms[0], upper, weights, 0);
            if (!upper)
                first = vaddq_s32(first, transform->centre);
            if (size == 8)
                first = ADD_PRODUCT(first, terms[1], upper, weights, 1);
            int32x4_t second = PRODUCT(terms[2], upper, weights, 2);
            second = ADD_PRODUCT(second, terms[3], upper, weights, 3);
            sums[upper] = vaddq_s32(first, second);
            differences[upper] = vsubq_s32(first, second);
        }
        finish_rows(transform, terms, sums, i, size, rows);
        finish_rows(transform, terms, differences, size / 2 - 1 - i, size, rows);
    }
}

/* Gives the even and odd parts of a row's first four samples. */
KERNEL int32x4x2_t transform_row(const Transform *transform, int16x8_t row)
{
    const int16x8_t *weights = transform->by_input;
    int32x4_t even = PRODUCT(weights[0], false, row, 0), odd = PRODUCT(weights[0], true, row, 4);
    even = ADD_PRODUCT(even, weights[1], false, row, 1);
    odd = ADD_PRODUCT(odd, weights[1], true, row, 5);
    even = ADD_PRODUCT(even, weights[2], false, row, 2);
    odd = ADD_PRODUCT(odd, weights[2], true, row, 6);
    even = ADD_PRODUCT(even, weights[3], false, row, 3);
    odd = ADD_PRODUCT(odd, weights[3], true, row, 7);
    return (int32x4x2_t){{even, odd}};
}

/* Returns samples 0, 1, 2, 3, 7, 6, 5, 4 of a row, with two fractional bits. */
KERNEL int16x8_t eight_samples(const Transform *transform, int16x8_t row)
{
    int32x4x2_t parts = transform_row(transform, row);
    return vsubhn_high_s32(vaddhn_s32(parts.val[0], parts.val[1]), parts.val[0], parts.val[1]);
}

KERNEL void transform_block(const Transform *transform, const int16_t *block, uint8_t *out,
                            ptrdiff_t stride)
{
    const uint8x16_t in_order = {0, 1, 2, 3, 7, 6, 5, 4, 8, 9, 10, 11, 15, 14, 13, 12};
    int16x8_t rows[8];
    transform_columns(transform, block, 8, rows);
#pragma GCC unroll 4
    for (int y = 0; y < 8; y += 2) {
        uint8x16_t levels = vqrshrun_high_n_s16(
            vqrshrun_n_s16(eight_samples(transform, rows[y]), FL_JPEG_ROW_SHIFT - 16),
            eight_samples(transform, rows[y + 1]), FL_JPEG_ROW_SHIFT - 16);
        levels = vqtbl1q_u8(levels, in_order);
        vst1_u8(out + y * stride, vget_low_u8(levels));
        vst1_u8(out + (y + 1) * stride, vget_high_u8(levels));
    }
}

void fl_jpeg_inverse_dct_8_neon(const FlJpegBlockRow *shared)
{
    FlJpegBlockRow row = *shared;
    Transform transform;
    prepare(&transform, &row, 8);
    ptrdiff_t step = row.second;
    for (uint8_t *end = row.samples + 16 * row.pairs; row.samples < end; row.samples += 8) {
        transform_block(&transform, row.blocks, row.samples, row.stride);
        row.blocks += step;
        step = row.next_pair - step;
    }
}

void fl_jpeg_inverse_dct_4_neon(const FlJpegBlockRow *shared)
{
    FlJpegBlockRow row = *shared;
    Transform transform;
    prepare(&transform, &row, 4);
    for (; row.pairs > 0; row.pairs--, row.blocks += row.next_pair, row.samples += 8) {
        int16x8_t first[4], second[4];
        transform_columns(&transform, row.blocks, 4, first);
        transform_columns(&transform, row.blocks + row.second, 4, second);
#pragma GCC unroll 4
        for (int y = 0; y < 4; y++) {
            int32x4x2_t left = transform_row(&transform, first[y]);
            int32x4x2_t right = transform_row(&transform, second[y]);
            int16x8_t samples =
                vaddhn_high_s32(vaddhn_s32(left.val[0], left.val[1]), right.val[0], right.val[1]);
            vst1_u8(row.samples + y * row.stride, vqrshrun_n_s16(samples, FL_JPEG_ROW_SHIFT - 15));
        }
    }
}

/* Returns a block's two rows of two samples, with four fractional bits. The only even weight is
 * 32768, too large for a lane, so those products are shifts. */
KERNEL int16x4_t four_samples(const Transform *transform, const int16_t *block)
{
    int16x8_t terms[8], rows[2];
    load_terms(transform, block, terms);
    int32x4_t even[2] = {vaddq_s32(vshll_n_s16(vget_low_s16(terms[0]), 15), transform->centre),
                         vshll_high_n_s16(terms[0], 15)};
    finish_rows(transform, terms, even, 0, 2, rows);
    int32x4_t upper = vmull_high_s16(rows[0], transform->by_output[0]);
    int32x4_t lower = vmull_high_s16(rows[1], transform->by_output[0]);
    int32x4_t odd = vpaddq_s32(vpaddq_s32(upper, upper), vpaddq_s32(lower, lower));
    int16x4_t firsts = {rows[0][0], rows[0][0], rows[1][0], rows[1][0]};
    return vaddhn_s32(vshll_n_s16(firsts, 15), vmulq_s32(odd, (int32x4_t){1, -1, 1, -1}));
}

void fl_jpeg_inverse_dct_2_neon(const FlJpegBlockRow *shared)
{
    FlJpegBlockRow row = *shared;
    Transform transform;
    prepare(&transform, &row, 2);
    for (; row.pairs > 0; row.pairs--, row.blocks += row.next_pair, row.samples += 4) {
        int16x8_t samples = vcombine_s16(four_samples(&transform, row.blocks),
                                         four_samples(&transform, row.blocks + row.second));
        uint8_t levels[8];
        vst1_u8(levels, vtbl1_u8(vqrshrun_n_s16(samples, FL_JPEG_ROW_SHIFT - 14),
                                 (uint8x8_t){0, 1, 4, 5, 2, 3, 6, 7}));
        memcpy(row.samples, levels, 4);
        memcpy(row.samples + row.stride, levels + 4, 4);
    }
}
#endif
