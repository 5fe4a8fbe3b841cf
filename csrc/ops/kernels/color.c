#include "ops/kernels/color.h"

#include <string.h>

#include "base/numeric.h"
#include "ops/kernels/color_rows.h"

typedef struct RgbRow {
    uint8_t *channel[3];
} RgbRow;

static RgbRow rgb_row(const FlImage *image, int x, int y)
{
    RgbRow row;
    for (int c = 0; c < 3; c++)
        row.channel[c] = fl_image_row(image, c, y) + (ptrdiff_t)x * image->depth;
    return row;
}

#define READ_ONLY(row) ((const uint8_t *const *)(row).channel)

/* These do a row of either depth. Compilers vectorise the loops over floats. */

static void grey_row(const FlColorKernels *kernels, RgbRow rgb, int count, int depth,
                     FlColorMath math, void *out)
{
    if (depth == 1) {
        kernels->grey(READ_ONLY(rgb), count, math, out);
        return;
    }
    const float *r = (float *)rgb.channel[0], *g = (float *)rgb.channel[1],
                *b = (float *)rgb.channel[2], *weight = FL_GREY_WEIGHTS;
    for (int i = 0; i < count; i++)
        ((float *)out)[i] = weight[0] * r[i] + weight[1] * g[i] + weight[2] * b[i];
}

static void blend_row(const FlColorKernels *kernels, const void *in, const void *other, int count,
                      int depth, FlBlend blend, void *out)
{
    if (depth == 1)
        kernels->blend(in, other, count, blend, out);
    else
        kernels->blend_real(in, other, count, blend, out);
}

static void smooth_row(const FlColorKernels *kernels, const uint8_t *in, ptrdiff_t stride,
                       int count, int depth, uint8_t *out)
{
    if (depth == 1) {
        kernels->smooth(in, stride, count, out);
        return;
    }
    const float *above = (const float *)(in - stride), *row = (const float *)in,
                *below = (const float *)(in + stride);
    float *smoothed = (float *)out;
    for (int i = 1; i < count - 1; i++)
        smoothed[i] = (above[i - 1] + above[i] + above[i + 1] + (row[i - 1] + row[i + 1]) +
                       (below[i - 1] + below[i] + below[i + 1]) + 5 * row[i]) *
                      (float)(1.0 / 13);
}

/* Blending a value with itself can change it, by rounding or by clamping. */
static void blend_with_itself(const uint8_t *in, int x, int depth, FlBlend blend, uint8_t *out)
{
    if (depth == 1)
        out[x] = fl_blend_level(in[x], in[x], blend);
    else
        ((float *)out)[x] = fl_blend_real(((const float *)in)[x], ((const float *)in)[x], blend);
}

static double sum_row(const FlColorKernels *kernels, const void *in, int count, int depth)
{
    if (depth == 1)
        return kernels->sum(in, count);
    enum { LANES = 8 };
    const float *values = in;
    double lanes[LANES] = {0}, total = 0;
    int i = 0;
    for (; i + LANES <= count; i += LANES)
        for (int lane = 0; lane < LANES; lane++)
            lanes[lane] += values[i + lane];
    for (int lane = 0; lane < LANES; lane++)
        total += lanes[lane] + (i + lane < count ? values[i + lane] : 0);
    return total;
}

/* Returns whether Pillow's blend is other + (fixed * (value - other) >> 16) for all levels. Its sum
 * is rounded by at most 2^-17 below 256, which matters only to a product just below a whole
 * number. */
static bool is_same_blend(float factor, int fixed)
{
    int misses = 0;
    for (int difference = -255; difference <= 255; difference++) {
        FlPillowProduct product = factor * (FlPillowProduct)difference;
        float whole = (float)(fixed * difference >> 16);
        misses += (product < whole) | (product > whole + 1 - 0x1p-15f);
    }
    return misses == 0;
}

/* Most factors have a neighbour in 16.16 fixed point that gives the very same levels. With it the
 * vector kernels need no floats. */
static FlBlend with_fixed_factor(FlBlend blend)
{
    if (blend.math != FL_MATH_PILLOW || blend.factor < 0 || blend.factor > 64)
        return blend;
    int below = (int)(blend.factor * 0x1p16f);
    for (int fixed = below; fixed <= below + 1 && !blend.fixed; fixed++)
        blend.fixed = is_same_blend(blend.factor, fixed) ? fixed : 0;
    return blend;
}

void fl_blend_values(float *values, int count, float other, FlBlend blend)
{
    fl_color_kernels()->blend_real_with(values, count, other, blend);
}

void fl_grey(const FlImage *source, FlColorMath math, const FlImage *result)
{
    const FlColorKernels *kernels = fl_color_kernels();
    for (int y = 0; y < source->height; y++)
        grey_row(kernels, rgb_row(source, 0, y), source->width, source->depth, math,
                 fl_image_row(result, 0, y));
}

void fl_saturate(const FlImage *source, FlBlend blend, const FlImage *result)
{
    const FlColorKernels *kernels = fl_color_kernels();
    blend = with_fixed_factor(blend);
    for (int y = 0; y < source->height; y++) {
        RgbRow in = rgb_row(source, 0, y), out = rgb_row(result, 0, y);
        /* The grey is kept meanwhile in the row that is written last. */
        uint8_t *grey = out.channel[2];
        grey_row(kernels, in, source->width, source->depth, blend.math, grey);
        for (int c = 0; c < 3; c++)
            blend_row(kernels, in.channel[c], grey, source->width, source->depth, blend,
                      out.channel[c]);
    }
}

void fl_shift_hue(const FlImage *source, FlHueShift shift, const FlImage *result)
{
    const FlColorKernels *kernels = fl_color_kernels();
    for (int y = 0; y < source->height; y++) {
        RgbRow in = rgb_row(source, 0, y), out = rgb_row(result, 0, y);
        (source->depth == 1 ? kernels->hue : kernels->hue_real)(READ_ONLY(in), source->width, shift,
                                                                out.channel);
    }
}

void fl_sharpen(const FlImage *source, FlBlend blend, const FlImage *result)
{
    const FlColorKernels *kernels = fl_color_kernels();
    blend = with_fixed_factor(blend);
    for (int c = 0; c < source->channels; c++) {
        for (int y = 0; y < source->height; y++) {
            const uint8_t *in = fl_image_row(source, c, y);
            uint8_t *out = fl_image_row(result, c, y);
            bool inner = y > 0 && y < source->height - 1;
            if (inner)
                smooth_row(kernels, in, source->stride, source->width, source->depth, out);
            blend_row(kernels, in, inner ? out : in, source->width, source->depth, blend, out);
            blend_with_itself(in, 0, source->depth, blend, out);
            blend_with_itself(in, source->width - 1, source->depth, blend, out);
        }
    }
}

double fl_grey_sum(const FlImage *image, FlColorMath math)
{
    enum { SPAN = 1024 };
    _Alignas(FL_SLACK) float grey[SPAN + FL_SLACK / sizeof(float)];
    const FlColorKernels *kernels = fl_color_kernels();
    double total = 0;
    for (int y = 0; y < image->height; y++) {
        for (int x = 0; x < image->width; x += SPAN) {
            int count = fl_min(SPAN, image->width - x);
            const void *values = fl_image_row(image, 0, y) + (ptrdiff_t)x * image->depth;
            if (image->channels == 3) {
                grey_row(kernels, rgb_row(image, x, y), count, image->depth, math, grey);
                values = grey;
            }
            total += sum_row(kernels, values, count, image->depth);
        }
    }
    return total;
}

FlExtremes fl_channel_range(const FlImage *image, int channel)
{
    if (image->depth == 1)
        return fl_color_kernels()->range(image, channel);
    /* Each column of a span has its own range, since compilers vectorise no running minimum of
     * floats. */
    enum { SPAN = 256 };
    FlExtremes range = {INFINITY, -INFINITY};
    for (int start = 0; start < image->width; start += SPAN) {
        int count = fl_min(SPAN, image->width - start);
        float least[SPAN], most[SPAN];
        for (int x = 0; x < SPAN; x++) {
            least[x] = INFINITY;
            most[x] = -INFINITY;
        }
        for (int y = 0; y < image->height; y++) {
            const float *row = (const float *)fl_image_row(image, channel, y) + start;
            for (int x = 0; x < count; x++) {
                least[x] = row[x] < least[x] ? row[x] : least[x];
                most[x] = row[x] > most[x] ? row[x] : most[x];
            }
        }
        for (int x = 0; x < count; x++)
            range = (FlExtremes){fminf(range.least, least[x]), fmaxf(range.most, most[x])};
    }
    return range;
}

void fl_histogram(const FlImage *image, int channel, uint64_t counts[256])
{
    /* Neighbours are often equal, and with one table each count would wait for the last. */
    enum { TABLES = 8 };
    uint32_t partial[TABLES][256 + 8] = {0};
    for (int y = 0; y < image->height; y++) {
        const uint8_t *row = fl_image_row(image, channel, y);
        int x = 0;
        for (; x + TABLES <= image->width; x += TABLES)
            for (int t = 0; t < TABLES; t++)
                partial[t][row[x + t]]++;
        for (int t = 0; x + t < image->width; t++)
            partial[t][row[x + t]]++;
    }
    memset(counts, 0, 256 * sizeof *counts);
    for (int t = 0; t < TABLES; t++)
        for (int i = 0; i < 256; i++)
            counts[i] += partial[t][i];
}
