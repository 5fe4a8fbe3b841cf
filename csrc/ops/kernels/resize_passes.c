#include "ops/kernels/resize_passes.h"

#include <math.h>

#include "base/numeric.h"

enum { HALF = 1 << (FL_WEIGHT_BITS - 1) };

static uint8_t to_level(int32_t sum)
{
    return (uint8_t)fl_clamp(sum >> FL_WEIGHT_BITS, 0, 255);
}

bool fl_resize_across_c(const FlTaps *taps, const FlImage *source, const FlImage *result,
                        FlArena *arena)
{
    (void)arena;
    size_t count = taps->count;
    for (int c = 0; c < source->channels; c++) {
        for (int y = 0; y < source->height; y++) {
            const uint8_t *in = fl_image_row(source, c, y);
            uint8_t *restrict out = fl_image_row(result, c, y);
            for (size_t x = 0; x < count; x++) {
                int32_t sum = HALF;
                for (int t = 0; t < taps->taps; t++)
                    sum += in[taps->first[x] + t] * taps->fixed[t * count + x];
                out[x] = to_level(sum);
            }
        }
    }
    return true;
}

bool fl_resize_down_c(const FlTaps *taps, const FlImage *source, const FlImage *result,
                      FlArena *arena)
{
    int width = result->width;
    int32_t *restrict sums = fl_arena_alloc(arena, width * sizeof *sums);
    if (!sums)
        return false;
    for (int c = 0; c < source->channels; c++) {
        for (int y = 0; y < taps->count; y++) {
            for (int x = 0; x < width; x++)
                sums[x] = HALF;
            for (int t = 0; t < taps->taps; t++) {
                const uint8_t *in = fl_image_row(source, c, taps->first[y] + t);
                int32_t weight = taps->fixed[(size_t)t * taps->count + y];
                for (int x = 0; x < width; x++)
                    sums[x] += in[x] * weight;
            }
            uint8_t *out = fl_image_row(result, c, y);
            for (int x = 0; x < width; x++)
                out[x] = to_level(sums[x]);
        }
    }
    return true;
}

static float add_tap(float sum, float value, float weight, bool fused)
{
    return fused ? fmaf(value, weight, sum) : sum + value * weight;
}

bool fl_resize_across_real_c(const FlTaps *taps, const FlImage *source, const FlImage *result,
                             FlArena *arena)
{
    (void)arena;
    size_t count = taps->count;
    for (int c = 0; c < source->channels; c++) {
        for (int y = 0; y < source->height; y++) {
            const uint8_t *in = fl_image_row(source, c, y);
            float *restrict out = (float *)fl_image_row(result, c, y);
            for (size_t x = 0; x < count; x++) {
                FlTapRun run = taps->runs[x];
                float sum = -0.0f;
                for (int t = run.start; t < run.end; t++) {
                    int input = taps->first[x] + t;
                    float value =
                        source->depth == 1 ? (float)in[input] : ((const float *)in)[input];
                    sum = add_tap(sum, value, taps->real[t * count + x], t >= run.fused);
                }
                out[x] = sum;
            }
        }
    }
    return true;
}

static uint8_t round_to_level(float value)
{
    /* A float32 this large has no fraction, so the addition rounds, ties to even. */
    const float shift = 0x1.8p23f;
    return (uint8_t)fl_clamp((int)(value + shift - shift), 0, 255);
}

bool fl_resize_down_real_c(const FlTaps *taps, const FlImage *source, const FlImage *result,
                           FlArena *arena)
{
    int width = result->width;
    float *scratch = fl_arena_alloc(arena, width * sizeof *scratch);
    if (!scratch)
        return false;
    for (int c = 0; c < source->channels; c++) {
        for (int y = 0; y < taps->count; y++) {
            uint8_t *out = fl_image_row(result, c, y);
            float *sums = result->depth == 1 ? scratch : (float *)out;
            FlTapRun run = taps->runs[y];
            for (int x = 0; x < width; x++)
                sums[x] = -0.0f;
            for (int t = run.start; t < run.end; t++) {
                const float *in = (const float *)fl_image_row(source, c, taps->first[y] + t);
                float weight = taps->real[(size_t)t * taps->count + y];
                for (int x = 0; x < width; x++)
                    sums[x] = add_tap(sums[x], in[x], weight, t >= run.fused);
            }
            if (result->depth == 1)
                for (int x = 0; x < width; x++)
                    out[x] = round_to_level(sums[x]);
        }
    }
    return true;
}
