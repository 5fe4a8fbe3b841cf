/* Implements the passes with float32 weights, for any vector width. They round each sum as plain C
 * does.
 *
 * The including file defines AT_LEVEL, TARGET, KERNEL, Floats, and the functions declared next. */
#include "ops/kernels/resize_passes.h"

enum { STEP = 32, LANES = sizeof(Floats) / sizeof(float), VECTORS = STEP / LANES };

KERNEL Floats each(float value);
/* Rounds once. */
KERNEL Floats multiply_add(Floats a, Floats b, Floats sum);
/* Loads one of the vectors of the step that starts at `x`. */
KERNEL Floats load_values(const uint8_t *row, int x, int vector, int depth);
/* Rounds to the nearest level, ties to even. */
KERNEL void store_levels(uint8_t *out, const Floats sums[VECTORS]);

/* Computes some vectors of outputs from column `x` on. */
KERNEL void blend(FlTapRun run, size_t count, const float *weights, const uint8_t *in,
                  ptrdiff_t stride, int in_depth, uint8_t *out, int out_depth, int x, int vectors)
{
    Floats sums[VECTORS];
    for (int i = 0; i < VECTORS; i++)
        sums[i] = each(-0.0f);
    in += run.start * stride;
    for (int t = run.start; t < run.fused; t++, in += stride) {
        Floats weight = each(weights[t * count]);
        for (int i = 0; i < vectors; i++)
            sums[i] += load_values(in, x, i, in_depth) * weight;
    }
    for (int t = run.fused; t < run.end; t++, in += stride) {
        Floats weight = each(weights[t * count]);
        for (int i = 0; i < vectors; i++)
            sums[i] = multiply_add(load_values(in, x, i, in_depth), weight, sums[i]);
    }
    if (out_depth == 1)
        store_levels(out + x, sums);
    else
        for (int i = 0; i < vectors; i++)
            *(Floats *)((float *)out + x + LANES * i) = sums[i];
}

KERNEL void down_between(FlTaps taps, const float *weights, FlImage source, int in_depth,
                         FlImage result, int out_depth)
{
    for (int c = 0; c < source.channels; c++) {
        for (int y = 0; y < taps.count; y++) {
            const uint8_t *in = fl_image_row(&source, c, taps.first[y]);
            uint8_t *out = fl_image_row(&result, c, y);
            int x = 0;
            /* A whole step of float32 would reach beyond the slack of a shorter rest. */
            for (; x + STEP / 2 < result.width; x += STEP)
                blend(taps.runs[y], taps.count, weights + y, in, source.stride, in_depth, out,
                      out_depth, x, VECTORS);
            if (x < result.width)
                blend(taps.runs[y], taps.count, weights + y, in, source.stride, in_depth, out,
                      out_depth, x, VECTORS / 2);
        }
    }
}

TARGET static void down(const FlTaps *taps, const void *weights, const FlImage *source,
                        const FlImage *result)
{
    if (source->depth == 1)
        down_between(*taps, weights, *source, 1, *result, 4);
    else if (result->depth == 1)
        down_between(*taps, weights, *source, 4, *result, 1);
    else
        down_between(*taps, weights, *source, 4, *result, 4);
}

bool AT_LEVEL(fl_resize_across_real)(const FlTaps *taps, const FlImage *source,
                                     const FlImage *result, FlArena *arena)
{
    return fl_resize_transposed(down, taps, taps->real, source, result, arena);
}

bool AT_LEVEL(fl_resize_down_real)(const FlTaps *taps, const FlImage *source, const FlImage *result,
                                   FlArena *arena)
{
    (void)arena;
    down(taps, taps->real, source, result);
    return true;
}
