/* Holds the arithmetic of warps, in loops that compilers vectorise, so that every level computes
 * the same.
 *
 * The including file defines TARGET, and `pick` and `fetch` as versions of fl_warp_pick and
 * fl_warp_fetch. */
#include <math.h>
#include <string.h>

#include "base/numeric.h"
#include "ops/kernels/pillow_math.h"
#include "ops/kernels/warp_job.h"

#define INLINE static FL_ALWAYS_INLINE TARGET

typedef struct Doubles {
    _Alignas(64) double x[FL_PATCH], y[FL_PATCH];
} Doubles;

typedef struct Floats {
    _Alignas(64) float x[FL_PATCH], y[FL_PATCH];
} Floats;

INLINE void locate_fixed(const FlWarpJob *job, int left, int top, FlWarpSpots *restrict spots)
{
    const uint32_t *m = job->fixed;
    FlRect held = job->held;
    for (int row = 0; row < FL_PATCH_HEIGHT; row++) {
        uint32_t u = m[0] * left + m[1] * (top + row) + m[2];
        uint32_t v = m[3] * left + m[4] * (top + row) + m[5];
        for (int i = 0; i < FL_PATCH_WIDTH; i++) {
            uint32_t x = ((int32_t)(u + m[0] * i) >> 16) - held.x;
            uint32_t y = ((int32_t)(v + m[3] * i) >> 16) - held.y;
            bool inside = (x < (uint32_t)held.width) & (y < (uint32_t)held.height);
            spots->x[row * FL_PATCH_WIDTH + i] = inside ? (int32_t)x : -1;
            spots->y[row * FL_PATCH_WIDTH + i] = inside ? (int32_t)y : -1;
        }
    }
}

/* Holds running sums, for the row after the last one begun and along each row of the current
 * patches. */
typedef struct Stepper {
    double next_x, next_y, x[FL_PATCH_HEIGHT], y[FL_PATCH_HEIGHT];
} Stepper;

INLINE void step_down(const double *m, Stepper *stepper)
{
    stepper->next_x += m[1];
    stepper->next_y += m[4];
}

INLINE void step_right(const double *m, Stepper *restrict stepper)
{
    for (int row = 0; row < FL_PATCH_HEIGHT; row++) {
        stepper->x[row] += m[0];
        stepper->y[row] += m[3];
    }
}

INLINE Stepper first_stepper(const FlWarpJob *job)
{
    const double *m = job->warp->matrix;
    Stepper stepper = {.next_x = m[2] + m[1] * 0.5 + m[0] * 0.5,
                       .next_y = m[5] + m[4] * 0.5 + m[3] * 0.5};
    for (int y = 0; job->method == FL_WARP_STEPPED && y < job->wanted.y; y++)
        step_down(m, &stepper);
    return stepper;
}

/* Patches must come in reading order. */
INLINE void map_stepped(const FlWarpJob *job, int left, Stepper *restrict stepper,
                        Doubles *restrict at)
{
    const double *m = job->warp->matrix;
    if (left == job->wanted.x) {
        for (int row = 0; row < FL_PATCH_HEIGHT; row++) {
            stepper->x[row] = stepper->next_x;
            stepper->y[row] = stepper->next_y;
            step_down(m, stepper);
        }
        for (int x = 0; x < left; x++)
            step_right(m, stepper);
    }
    for (int i = 0; i < FL_PATCH_WIDTH; i++) {
        for (int row = 0; row < FL_PATCH_HEIGHT; row++) {
            at->x[row * FL_PATCH_WIDTH + i] = stepper->x[row];
            at->y[row * FL_PATCH_WIDTH + i] = stepper->y[row];
        }
        step_right(m, stepper);
    }
}

INLINE double linear_part(const double *row, double x, double y)
{
    double across = row[0], down = row[1];
    return FL_PILLOW_MULTIPLY_ADD(across, x, down * y);
}

INLINE void map_direct(const FlWarpJob *job, int left, int top, Doubles *restrict at)
{
    const double *m = job->warp->matrix;
    for (int row = 0; row < FL_PATCH_HEIGHT; row++) {
        double y = top + row + 0.5;
        double *us = &at->x[row * FL_PATCH_WIDTH], *vs = &at->y[row * FL_PATCH_WIDTH];
        for (int i = 0; i < FL_PATCH_WIDTH; i++) {
            double x = left + i + 0.5;
            us[i] = linear_part(&m[0], x, y) + m[2];
            vs[i] = linear_part(&m[3], x, y) + m[5];
        }
        if (!job->warp->projective)
            continue;
        for (int i = 0; i < FL_PATCH_WIDTH; i++) {
            double depth = linear_part(&m[6], left + i + 0.5, y) + 1;
            us[i] /= depth;
            vs[i] /= depth;
        }
    }
}

INLINE float grid_sum(const float row[3], float x, float y, bool fuses)
{
    return (fuses ? fmaf(row[1], y, row[0] * x) : row[0] * x + row[1] * y) + row[2];
}

/* The grid runs from -1 to 1 across the source. */
INLINE void make_grid(const FlWarpJob *job, int left, int top, bool fuses, Floats *restrict at)
{
    const FlWarp *warp = job->warp;
    const float *m = job->grid, depth_row[3] = {m[6], m[7], 1};
    float first_x = warp->projective ? 0.5f : (float)(1 - warp->out_width) / 2;
    float first_y = warp->projective ? 0.5f : (float)(1 - warp->out_height) / 2;
    for (int row = 0; row < FL_PATCH_HEIGHT; row++) {
        float y = first_y + (float)(top + row);
        float *us = &at->x[row * FL_PATCH_WIDTH], *vs = &at->y[row * FL_PATCH_WIDTH];
        for (int i = 0; i < FL_PATCH_WIDTH; i++) {
            float x = first_x + (float)(left + i);
            us[i] = grid_sum(&m[0], x, y, fuses);
            vs[i] = grid_sum(&m[3], x, y, fuses);
        }
        if (!warp->projective)
            continue;
        for (int i = 0; i < FL_PATCH_WIDTH; i++) {
            float depth = grid_sum(depth_row, first_x + (float)(left + i), y, fuses);
            us[i] = us[i] / depth - 1;
            vs[i] = vs[i] / depth - 1;
        }
    }
}

/* Gives pixel indices: 0 is the middle of the first. */
INLINE void map_grid(const FlWarpJob *job, int left, int top, Floats *restrict at)
{
    const FlWarp *warp = job->warp;
    if (job->fuses)
        make_grid(job, left, top, true, at);
    else
        make_grid(job, left, top, false, at);
    float half_width = (float)warp->in_width / 2, half_height = (float)warp->in_height / 2;
    for (int i = 0; i < FL_PATCH; i++) {
        at->x[i] = fmaf(at->x[i] + 1, half_width, -0.5f);
        at->y[i] = fmaf(at->y[i] + 1, half_height, -0.5f);
    }
}

/* Brings what is outside any image, or not a number, to where it converts to an int. These
 * are loops of their own because gcc would otherwise branch around the conversions. */
INLINE void limit_doubles(double *values)
{
    for (int i = 0; i < FL_PATCH; i++)
        values[i] = ((values[i] >= 0) & (values[i] < FL_MAX_SIDE)) ? values[i] : -8;
}

INLINE void limit_floats(float *values)
{
    for (int i = 0; i < FL_PATCH; i++)
        values[i] = fabsf(values[i]) < 2 * FL_MAX_SIDE ? values[i] : -8;
}

INLINE int floor_of(float value)
{
    float nearest = rintf(value);
    return (int)nearest - (nearest > value);
}

/* Makes spots count from the corner of `rect`, and drops those outside it. */
INLINE void keep_inside(FlRect rect, FlWarpSpots *spots)
{
    for (int i = 0; i < FL_PATCH; i++) {
        uint32_t x = spots->x[i] - rect.x, y = spots->y[i] - rect.y;
        bool inside = (x < (uint32_t)rect.width) & (y < (uint32_t)rect.height);
        spots->x[i] = inside ? (int32_t)x : -1;
        spots->y[i] = inside ? (int32_t)y : -1;
    }
}

INLINE void locate_doubles(const FlWarpJob *job, Doubles *restrict at, FlWarpSpots *restrict spots)
{
    limit_doubles(at->x);
    limit_doubles(at->y);
    for (int i = 0; i < FL_PATCH; i++) {
        spots->x[i] = (int)at->x[i];
        spots->y[i] = (int)at->y[i];
    }
    keep_inside(job->held, spots);
}

INLINE void locate_nearest(const FlWarpJob *job, int left, int top, Stepper *stepper,
                           FlWarpSpots *restrict spots)
{
    if (job->method == FL_WARP_FIXED) {
        locate_fixed(job, left, top, spots);
    } else if (job->method == FL_WARP_GRID) {
        Floats at;
        map_grid(job, left, top, &at);
        limit_floats(at.x);
        limit_floats(at.y);
        for (int i = 0; i < FL_PATCH; i++) {
            spots->x[i] = (int)rintf(at.x[i]);
            spots->y[i] = (int)rintf(at.y[i]);
        }
        keep_inside(job->held, spots);
    } else {
        Doubles at;
        if (job->method == FL_WARP_STEPPED)
            map_stepped(job, left, stepper, &at);
        else
            map_direct(job, left, top, &at);
        locate_doubles(job, &at, spots);
    }
}

INLINE void store_patch(const FlImage *result, int channel, int left, int top, const void *values,
                        size_t depth)
{
    for (int row = 0; row < FL_PATCH_HEIGHT; row++)
        memcpy(fl_image_row(result, channel, top + row) + left * depth,
               (const uint8_t *)values + row * FL_PATCH_WIDTH * depth, FL_PATCH_WIDTH * depth);
}

INLINE int tap(uint32_t word, int index)
{
    return (int)(word >> 8 * index & 255);
}

/* Turns positions into how far each lies past a pixel's middle, and spots into the first tap,
 * which is `lead` pixels before that one. */
INLINE void split_positions(double *restrict at, int32_t *restrict spots, int held, int lead)
{
    for (int i = 0; i < FL_PATCH; i++) {
        /* This is floor(at - 0.5). Adding a whole half would round the double just below it up to
         * 1. */
        int whole = (int)(at[i] + 0x1.fffffffffffffp-2) - 1;
        at[i] = at[i] - 0.5 - whole;
        spots[i] = (whole - held + FL_WARP_BORDER - lead) | spots[i] >> 31;
    }
}

/* This applies Horner's rule to Pillow's coefficients. Those of whole numbers are exact in any
 * type. */
#define CUBIC(a, b, c, d, t)                                                                       \
    FL_PILLOW_MULTIPLY_ADD(                                                                        \
        t,                                                                                         \
        FL_PILLOW_MULTIPLY_ADD(                                                                    \
            t, FL_PILLOW_MULTIPLY_ADD(t, (b) - (a) - (c) + (d), 2 * ((a) - (b)) + (c) - (d)),      \
            (c) - (a)),                                                                            \
        b)

INLINE double between_levels(int a, int b, int c, int d, double t, bool cubic)
{
    return cubic ? CUBIC(a, b, c, d, t) : FL_PILLOW_MULTIPLY_ADD(b - a, t, a);
}

INLINE double along_row(uint32_t word, double t, bool cubic)
{
    return between_levels(tap(word, 0), tap(word, 1), tap(word, 2), tap(word, 3), t, cubic);
}

INLINE double across_rows(const uint32_t word[4][FL_PATCH], int i, const Doubles *part, bool cubic)
{
    double s = part->x[i], t = part->y[i];
    double a = along_row(word[0][i], s, cubic), b = along_row(word[1][i], s, cubic);
    if (!cubic)
        return FL_PILLOW_MULTIPLY_ADD(b - a, t, a);
    double c = along_row(word[2][i], s, cubic), d = along_row(word[3][i], s, cubic);
    return CUBIC(a, b, c, d, t);
}

INLINE void blend_as_pillow(const FlWarpJob *job, const uint32_t word[4][FL_PATCH],
                            const Doubles *part, bool cubic, uint8_t *restrict levels)
{
    _Alignas(64) int32_t whole[FL_PATCH];
    if (!job->blends_rows) {
        for (int i = 0; i < FL_PATCH; i++)
            whole[i] = (int)along_row(word[0][i], part->x[i], cubic);
    } else if (!job->blends_columns) {
        for (int i = 0; i < FL_PATCH; i++) {
            int c = cubic ? tap(word[2][i], 1) : 0, d = cubic ? tap(word[3][i], 1) : 0;
            whole[i] = (int)between_levels(tap(word[0][i], cubic), tap(word[1][i], cubic), c, d,
                                           part->y[i], cubic);
        }
    } else {
        for (int i = 0; i < FL_PATCH; i++)
            whole[i] = (int)across_rows(word, i, part, cubic);
    }
    for (int i = 0; i < FL_PATCH; i++)
        levels[i] = (uint8_t)fl_clamp(whole[i], 0, 255);
}

/* Outside the image all taps are the fill, and so is exactly what lies between them. */
INLINE void interpolate_as_pillow(const FlWarpJob *job, int left, int top, bool cubic)
{
    Doubles part;
    FlWarpSpots spots;
    FlWarpTaps taps;
    map_direct(job, job->wanted.x + left, job->wanted.y + top, &part);
    locate_doubles(job, &part, &spots);
    split_positions(part.x, spots.x, job->held.x, cubic);
    split_positions(part.y, spots.y, job->held.y, cubic && job->blends_rows);
    if (job->blends_rows)
        fetch(job, &spots, cubic ? 4 : 2, &taps);
    else
        fetch(job, &spots, 1, &taps);
    for (int c = 0; c < job->source.channels; c++) {
        _Alignas(64) uint8_t levels[FL_PATCH];
        blend_as_pillow(job, ((const FlWarpTaps *)&taps)->word[c], &part, cubic, levels);
        store_patch(&job->result, c, left, top, levels, 1);
    }
}

/* Holds the shares of four neighbours, in reading order, and of those that lie in the image
 * together. */
typedef struct Weights {
    _Alignas(64) float of[4][FL_PATCH], inside[FL_PATCH];
} Weights;

INLINE float weighted(const Weights *weights, int i, float a, float b, float c, float d)
{
    float sum = fmaf(b, weights->of[1][i], a * weights->of[0][i]);
    return fmaf(d, weights->of[3][i], fmaf(c, weights->of[2][i], sum));
}

INLINE void weigh(const FlWarpJob *job, int left, int top, FlWarpSpots *restrict spots,
                  Weights *restrict weights)
{
    Floats at;
    map_grid(job, job->wanted.x + left, job->wanted.y + top, &at);
    limit_floats(at.x);
    limit_floats(at.y);
    FlRect held = job->held;
    uint32_t width = held.width, height = held.height;
    for (int i = 0; i < FL_PATCH; i++) {
        int column = floor_of(at.x[i]), row = floor_of(at.y[i]);
        float s = at.x[i] - (float)column, t = at.y[i] - (float)row;
        weights->of[0][i] = (1 - t) * (1 - s);
        weights->of[1][i] = (1 - t) * s;
        weights->of[2][i] = t * (1 - s);
        weights->of[3][i] = t * s;
        spots->x[i] = column;
        spots->y[i] = row;
    }
    for (int i = 0; i < FL_PATCH; i++) {
        uint32_t x = spots->x[i] - held.x, y = spots->y[i] - held.y;
        int west = x < width, east = x + 1 < width, north = y < height, south = y + 1 < height;
        weights->inside[i] = weighted(weights, i, (float)(north & west), (float)(north & east),
                                      (float)(south & west), (float)(south & east));
    }
    keep_inside((FlRect){held.x - FL_WARP_BORDER, held.y - FL_WARP_BORDER,
                         held.width + FL_WARP_BORDER, held.height + FL_WARP_BORDER},
                spots);
}

INLINE void blend_floats(const FlImage *source, int channel, const FlWarpSpots *spots,
                         const Weights *weights, float *restrict values)
{
    for (int i = 0; i < FL_PATCH; i++) {
        /* The corner of the border is zeros. */
        int x = fl_max(spots->x[i], 0), y = fl_max(spots->y[i], 0);
        const float *north = (const float *)fl_image_row(source, channel, y) + x;
        const float *south = (const float *)fl_image_row(source, channel, y + 1) + x;
        values[i] = weighted(weights, i, north[0], north[1], south[0], south[1]);
    }
}

INLINE void blend_fill(const FlWarp *warp, int channel, const float *inside, float *restrict values)
{
    float fill = warp->fill[channel];
    if (warp->dialect == FL_WARP_TORCH_V1)
        for (int i = 0; i < FL_PATCH; i++)
            values[i] = values[i] * inside[i] + (1 - inside[i]) * fill;
    else
        for (int i = 0; i < FL_PATCH; i++)
            values[i] = (values[i] - fill) * inside[i] + fill;
}

INLINE void interpolate_as_torch(const FlWarpJob *job, int left, int top)
{
    FlWarpSpots spots;
    Weights weights;
    FlWarpTaps taps;
    weigh(job, left, top, &spots, &weights);
    bool on_floats = job->source.depth != 1;
    if (!on_floats)
        fetch(job, &spots, 2, &taps);
    for (int c = 0; c < job->source.channels; c++) {
        _Alignas(64) float values[FL_PATCH];
        _Alignas(64) uint8_t levels[FL_PATCH];
        const uint32_t *north = taps.word[c][0], *south = taps.word[c][1];
        if (on_floats)
            blend_floats(&job->source, c, &spots, &weights, values);
        else
            for (int i = 0; i < FL_PATCH; i++)
                values[i] = weighted(&weights, i, (float)tap(north[i], 0), (float)tap(north[i], 1),
                                     (float)tap(south[i], 0), (float)tap(south[i], 1));
        if (job->warp->blends_fill)
            blend_fill(job->warp, c, weights.inside, values);
        if (on_floats) {
            store_patch(&job->result, c, left, top, values, sizeof(float));
            continue;
        }
        for (int i = 0; i < FL_PATCH; i++)
            levels[i] = (uint8_t)(int)rintf(values[i]);
        store_patch(&job->result, c, left, top, levels, 1);
    }
}

INLINE void warp_patches(const FlWarpJob *job)
{
    FlFilter filter = job->filter;
    Stepper stepper = first_stepper(job);
    for (int top = 0; top < job->wanted.height; top += FL_PATCH_HEIGHT) {
        for (int left = 0; left < job->wanted.width; left += FL_PATCH_WIDTH) {
            if (filter == FL_FILTER_NEAREST) {
                FlWarpSpots spots;
                locate_nearest(job, job->wanted.x + left, job->wanted.y + top, &stepper, &spots);
                pick(job, &spots, left, top);
            } else if (job->method == FL_WARP_GRID) {
                interpolate_as_torch(job, left, top);
            } else if (filter == FL_FILTER_BICUBIC) {
                interpolate_as_pillow(job, left, top, true);
            } else {
                interpolate_as_pillow(job, left, top, false);
            }
        }
    }
}
