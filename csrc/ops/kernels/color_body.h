/* Implements the colour kernels for every vector level. Arithmetic on widened levels differs too
 * much to be shared, so each instruction set defines what is only declared here and in color_hue.h.
 */
#ifndef FL_OPS_KERNELS_COLOR_BODY_H
#define FL_OPS_KERNELS_COLOR_BODY_H

#include "ops/kernels/color_hue.h"
#include "ops/kernels/color_vectors.h"

KERNEL Vector grey_like_pillow(Vector r, Vector g, Vector b);
/* Computes other + (fixed * (in - other) >> 16), and saturates. */
KERNEL void blend_fixed(const uint8_t *in, const uint8_t *others, int count, int fixed,
                        uint8_t *out);
TARGET static void smooth(const uint8_t *in, ptrdiff_t stride, int count, uint8_t *out);
TARGET static uint32_t sum(const uint8_t *in, int count);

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

KERNEL void grey_by(const uint8_t *const rgb[3], int count, FlColorMath math, uint8_t *out)
{
    const uint8_t *r = rgb[0], *g = rgb[1], *b = rgb[2];
    for (int i = 0; i < count; i += BYTES) {
        Vector pixels[3] = {load(r + i), load(g + i), load(b + i)};
        store(out + i, math == FL_MATH_PILLOW ? grey_like_pillow(pixels[0], pixels[1], pixels[2])
                                              : grey_like_torch(pixels, math == FL_MATH_TENSOR_V1));
    }
}

TARGET static void grey(const uint8_t *const rgb[3], int count, FlColorMath math, uint8_t *out)
{
    if (math == FL_MATH_PILLOW)
        grey_by(rgb, count, FL_MATH_PILLOW, out);
    else if (math == FL_MATH_TENSOR_V1)
        grey_by(rgb, count, FL_MATH_TENSOR_V1, out);
    else
        grey_by(rgb, count, FL_MATH_TENSOR_V2, out);
}

KERNEL Floats blend_like_pillow(Floats value, Floats other, Floats factor)
{
    return FL_PILLOW_FUSES ? multiply_add(factor, value - other, other)
                           : other + factor * (value - other);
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
            results[quarter] = math == FL_MATH_PILLOW      ? blend_like_pillow(value, other, factor)
                               : math == FL_MATH_TENSOR_V1 ? factor * value + rest * other
                               : math == FL_MATH_TENSOR_V2
                                   ? multiply_add(rest, other, factor * value)
                                   : multiply_add(rest, other - value, value);
        }
        store(out + i, levels_of(results));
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

TARGET static FlExtremes range(const FlImage *image, int channel)
{
    int last = (image->width - 1) / BYTES * BYTES;
    Vector least = EACH_BYTE(255), most = {0}, inside = first_bytes(image->width - last);
    for (int y = 0; y < image->height; y++) {
        const uint8_t *row = fl_image_row(image, channel, y);
        for (int x = 0; x < last; x += BYTES) {
            least = min_bytes(least, load(row + x));
            most = max_bytes(most, load(row + x));
        }
        least = min_bytes(least, load(row + last) | ~inside);
        most = max_bytes(most, load(row + last) & inside);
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
