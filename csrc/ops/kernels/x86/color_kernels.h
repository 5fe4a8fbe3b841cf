/* Implements the colour kernels for both vector levels. */
#ifndef FL_OPS_KERNELS_X86_COLOR_KERNELS_H
#define FL_OPS_KERNELS_X86_COLOR_KERNELS_H

#include "ops/kernels/x86/color_hue.h"
#include "ops/kernels/x86/color_vectors.h"

/* The weights add up to one, so the grey is green plus shares of red - green and blue - green. */
KERNEL Vector grey_like_pillow(Vector r, Vector g, Vector b)
{
    Vector halves[2];
    UNROLLED
    for (int half = 0; half < 2; half++) {
        Vector green = words_of(g, half), shares[2];
        Vector red = V(sub_epi16)(words_of(r, half), green);
        Vector blue = V(sub_epi16)(words_of(b, half), green);
        UNROLLED
        for (int i = 0; i < 2; i++) {
            Vector sum = V(madd_epi16)(interleaved_words(red, blue, i),
                                       WORD_PAIRS(FL_GREY_RED, FL_GREY_BLUE));
            shares[i] = V(srai_epi32)(sum, 15);
        }
        /* Halves and rounds. */
        Vector share = V(mulhrs_epi16)(V(packs_epi32)(shares[0], shares[1]), EACH_WORD(0x4000));
        halves[half] = V(add_epi16)(green, share);
    }
    return V(packus_epi16)(halves[0], halves[1]);
}

KERNEL Vector grey_like_torch(const Vector rgb[3], bool v1)
{
    Floats sums[4];
    UNROLLED
    for (int quarter = 0; quarter < 4; quarter++) {
        sums[quarter] = floats_of(rgb[0], quarter) * FL_GREY_WEIGHTS[0];
        UNROLLED
        for (int c = 1; c < 3; c++) {
            Floats values = floats_of(rgb[c], quarter), weight = EACH_FLOAT(FL_GREY_WEIGHTS[c]);
            sums[quarter] =
                v1 ? sums[quarter] + values * weight : multiply_add(values, weight, sums[quarter]);
        }
    }
    return levels_of(sums);
}

TARGET static void grey(const uint8_t *const rgb[3], int count, FlColorMath math, uint8_t *out)
{
    const uint8_t *r = rgb[0], *g = rgb[1], *b = rgb[2];
    for (int i = 0; i < count; i += BYTES) {
        Vector pixels[3] = {load(r + i), load(g + i), load(b + i)};
        store(out + i, math == FL_MATH_PILLOW ? grey_like_pillow(pixels[0], pixels[1], pixels[2])
                       : math == FL_MATH_TENSOR_V1 ? grey_like_torch(pixels, true)
                                                   : grey_like_torch(pixels, false));
    }
}

KERNEL void blend_by(const uint8_t *in, const uint8_t *others, int count, FlColorMath math,
                     FlBlend blend, uint8_t *out)
{
    Floats factor = EACH_FLOAT(blend.factor), rest = EACH_FLOAT(blend.rest);
    for (int i = 0; i < count; i += BYTES) {
        Floats results[4];
        UNROLLED
        for (int quarter = 0; quarter < 4; quarter++) {
            Floats value = floats_of(load(in + i), quarter);
            Floats other = floats_of(load(others + i), quarter);
            results[quarter] = math == FL_MATH_PILLOW      ? other + factor * (value - other)
                               : math == FL_MATH_TENSOR_V1 ? factor * value + rest * other
                               : math == FL_MATH_TENSOR_V2
                                   ? multiply_add(rest, other, factor * value)
                                   : multiply_add(rest, other - value, value);
        }
        store(out + i, levels_of(results));
    }
}

KERNEL void blend_fixed(const uint8_t *in, const uint8_t *others, int count, int fixed,
                        uint8_t *out)
{
    /* The lower half counts as signed. */
    Vector whole = EACH_WORD((fixed + 0x8000) >> 16), fraction = EACH_WORD(fixed);
    for (int i = 0; i < count; i += BYTES) {
        Vector results[2];
        UNROLLED
        for (int half = 0; half < 2; half++) {
            Vector other = words_of(load(others + i), half);
            Vector difference = V(sub_epi16)(words_of(load(in + i), half), other);
            results[half] = V(add_epi16)(V(add_epi16)(other, V(mullo_epi16)(difference, whole)),
                                         V(mulhi_epi16)(difference, fraction));
        }
        store(out + i, V(packus_epi16)(results[0], results[1]));
    }
}

TARGET static void blend_row(const uint8_t *in, const uint8_t *other, int count, FlBlend blend,
                             uint8_t *out)
{
    if (blend.fixed)
        blend_fixed(in, other, count, blend.fixed, out);
    else if (blend.math == FL_MATH_PILLOW)
        blend_by(in, other, count, FL_MATH_PILLOW, blend, out);
    else if (blend.math == FL_MATH_TENSOR_V1)
        blend_by(in, other, count, FL_MATH_TENSOR_V1, blend, out);
    else if (blend.math == FL_MATH_TENSOR_V2)
        blend_by(in, other, count, FL_MATH_TENSOR_V2, blend, out);
    else
        blend_by(in, other, count, FL_MATH_SHARPNESS_V2, blend, out);
}

TARGET static void blend_real(const float *in, const float *other, int count, FlBlend blend,
                              float *out)
{
    for (int i = 0; i < count; i += FLOATS)
        store(out + i, (Vector)clamp_unit(blend.factor * (Floats)load(in + i) +
                                          blend.rest * (Floats)load(other + i)));
}

TARGET static void blend_real_with(float *values, int count, float other, FlBlend blend)
{
    for (int i = 0; i < count; i += FLOATS)
        store(values + i,
              (Vector)clamp_unit(blend.factor * (Floats)load(values + i) + blend.rest * other));
}

/* Even and odd pixels are summed apart, so that no byte has to move. */
TARGET static void smooth(const uint8_t *in, ptrdiff_t stride, int count, uint8_t *out)
{
    for (int i = 0; i < count; i += BYTES) {
        Vector even = EACH_WORD(6), odd = even;
        UNROLLED
        for (int y = -1; y <= 1; y++) {
            Vector left = load(in + y * stride + i - 1), right = load(in + y * stride + i + 1);
            int centre = y == 0 ? 5 : 1;
            even = V(add_epi16)(even, V(maddubs_epi16)(left, BYTE_PAIRS(1, centre)));
            even = V(add_epi16)(even, right & EACH_WORD(0xff));
            odd = V(add_epi16)(odd, V(srli_epi16)(left, 8));
            odd = V(add_epi16)(odd, V(maddubs_epi16)(right, BYTE_PAIRS(centre, 1)));
        }
        Vector thirteenth = EACH_WORD(0x10000 / 13 + 1);
        store(out + i,
              V(mulhi_epu16)(even, thirteenth) | V(slli_epi16)(V(mulhi_epu16)(odd, thirteenth), 8));
    }
}

/* Returns a mask of the first `count` bytes, from 0 to BYTES of them. */
KERNEL Vector first_bytes(int count)
{
    static const int64_t edge[16] = {-1, -1, -1, -1, -1, -1, -1, -1};
    return load((const uint8_t *)edge + sizeof edge / 2 - count);
}

TARGET static uint32_t sum(const uint8_t *in, int count)
{
    Vector zero = {0}, sums = zero;
    int i = 0;
    for (; count - i > BYTES; i += BYTES)
        sums += V(sad_epu8)(load(in + i), zero);
    sums += V(sad_epu8)(load(in + i) & first_bytes(count - i), zero);
    uint32_t total = 0;
    for (int lane = 0; lane < BYTES / 8; lane++)
        total += sums[lane];
    return total;
}

TARGET static FlExtremes range(const FlImage *image, int channel)
{
    int last = (image->width - 1) / BYTES * BYTES;
    Vector least = EACH_BYTE(255), most = {0}, inside = first_bytes(image->width - last);
    for (int y = 0; y < image->height; y++) {
        const uint8_t *row = fl_image_row(image, channel, y);
        for (int x = 0; x < last; x += BYTES) {
            least = V(min_epu8)(least, load(row + x));
            most = V(max_epu8)(most, load(row + x));
        }
        least = V(min_epu8)(least, load(row + last) | ~inside);
        most = V(max_epu8)(most, load(row + last) & inside);
    }
    uint8_t lows[BYTES], highs[BYTES], low = 255, high = 0;
    store(lows, least);
    store(highs, most);
    for (int i = 0; i < BYTES; i++) {
        low = lows[i] < low ? lows[i] : low;
        high = highs[i] > high ? highs[i] : high;
    }
    return (FlExtremes){low, high};
}

const FlColorKernels AT_LEVEL(fl_color_kernels) = {
    grey, blend_row, blend_real, blend_real_with, smooth, hue, hue_real, sum, range,
};

#endif
