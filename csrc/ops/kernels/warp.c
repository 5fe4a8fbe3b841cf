#include "ops/kernels/warp.h"

#define TARGET
#define pick fl_warp_pick
#define fetch fl_warp_fetch
#include "ops/kernels/warp_body.h"

static FL_ALWAYS_INLINE void pick_sized(const FlWarpJob *job, const FlWarpSpots *spots, int left,
                                        int top, size_t depth)
{
    for (int c = 0; c < job->source.channels; c++) {
        uint8_t values[FL_PATCH * sizeof(float)], fill[sizeof(float)];
        memcpy(fill, &job->warp->fill_bits[c], sizeof fill);
        const uint8_t *plane = job->source.plane[c];
        ptrdiff_t stride = job->source.stride;
        for (int i = 0; i < FL_PATCH; i++) {
            int x = spots->x[i], y = spots->y[i];
            memcpy(values + i * depth, x < 0 ? fill : plane + y * stride + x * depth, depth);
        }
        store_patch(&job->result, c, left, top, values, depth);
    }
}

void fl_warp_pick(const FlWarpJob *job, const FlWarpSpots *spots, int left, int top)
{
    if (job->source.depth == 1)
        pick_sized(job, spots, left, top, 1);
    else
        pick_sized(job, spots, left, top, sizeof(float));
}

void fl_warp_fetch(const FlWarpJob *job, const FlWarpSpots *spots, int rows, FlWarpTaps *taps)
{
    for (int c = 0; c < job->source.channels; c++) {
        uint32_t fill = (job->warp->fill_bits[c] & 255) * 0x01010101;
        for (int row = 0; row < rows; row++) {
            const uint8_t *first = fl_image_row(&job->source, c, row);
            ptrdiff_t stride = job->source.stride;
            for (int i = 0; i < FL_PATCH; i++) {
                int x = spots->x[i], y = spots->y[i];
                const void *from = x < 0 ? (const void *)&fill : first + y * stride + x;
                memcpy(&taps->word[c][row][i], from, sizeof fill);
            }
        }
    }
}

static void warp_patches_c(const FlWarpJob *job)
{
    warp_patches(job);
}

FlRect fl_warp_source(const FlWarp *warp, FlRect wanted)
{
    const double *m = warp->matrix;
    const int in_size[2] = {warp->in_width, warp->in_height};
    FlRect whole = {0, 0, in_size[0], in_size[1]};
    double middle = warp->dialect != FL_WARP_PILLOW && !warp->projective ? 0.5 : 0;
    double low[2] = {INFINITY, INFINITY}, high[2] = {-INFINITY, -INFINITY};
    for (int corner = 0; corner < 4; corner++) {
        double x = wanted.x + (corner & 1 ? wanted.width - 0.5 : 0.5) - middle * warp->out_width;
        double y = wanted.y + (corner & 2 ? wanted.height - 0.5 : 0.5) - middle * warp->out_height;
        double depth = warp->projective ? m[6] * x + m[7] * y + 1 : 1;
        /* Near the horizon, the corners say nothing about what lies between them. */
        if (!(depth > 0.1))
            return whole;
        for (int axis = 0; axis < 2; axis++) {
            const double *row = &m[3 * axis];
            double at = (row[0] * x + row[1] * y + row[2]) / depth + middle * in_size[axis];
            /* The margin covers the taps, and more than the error of fixed point or float32. */
            double terms = (fabs(row[0] * x) + fabs(row[1] * y) + fabs(row[2])) / depth;
            double margin = 2 + 0x1p-15 * (terms + fabs(x) + fabs(y) + in_size[axis]);
            if (!isfinite(at + margin))
                return whole;
            low[axis] = fmin(low[axis], at - margin);
            high[axis] = fmax(high[axis], at + margin);
        }
    }
    int first[2], last[2];
    for (int axis = 0; axis < 2; axis++) {
        first[axis] = (int)fmin(fmax(low[axis], 0), in_size[axis] - 1);
        last[axis] = (int)fmin(fmax(high[axis], 0), in_size[axis] - 1);
    }
    return (FlRect){first[0], first[1], last[0] + 1 - first[0], last[1] + 1 - first[1]};
}

static bool is_whole(double value)
{
    return value == rint(value);
}

static bool suits_fixed_point(const FlWarp *warp)
{
    const double *m = warp->matrix;
    for (int corner = 0; corner < 4; corner++) {
        int x = corner & 1 ? warp->out_width : 0, y = corner & 2 ? warp->out_height : 0;
        if (!(fabs(x * m[0] + y * m[1] + m[2]) < 32768 && fabs(x * m[3] + y * m[4] + m[5]) < 32768))
            return false;
    }
    /* Pillow steps through a map that only scales and shifts. Where nothing is rounded, as in a
     * shift by whole pixels, fixed point gives the same sooner. */
    bool exact = true;
    for (int i = 0; i < 6; i++)
        exact &= is_whole(m[i] * 0x1p15);
    return exact || m[1] != 0 || m[3] != 0;
}

enum { MIN_BLAS_PIXELS = 67 }; /* torch makes the grid of a smaller image in a loop of its own. */

static void choose_method(FlWarpJob *job)
{
    const FlWarp *warp = job->warp;
    const double *m = warp->matrix;
    job->blends_columns = warp->projective || m[0] != 1 || m[1] != 0 || !is_whole(m[2]);
    job->blends_rows = warp->projective || m[3] != 0 || m[4] != 1 || !is_whole(m[5]);
    bool blends = job->blends_columns || job->blends_rows || warp->dialect != FL_WARP_PILLOW;
    job->filter = blends ? warp->filter : FL_FILTER_NEAREST;
    if (warp->dialect != FL_WARP_PILLOW) {
        job->method = FL_WARP_GRID;
        job->fuses = warp->fuses && (int64_t)warp->out_width * warp->out_height >= MIN_BLAS_PIXELS;
        for (int i = 0; i < 8; i++)
            job->grid[i] = (float)m[i];
        for (int i = 0; i < 6; i++)
            job->grid[i] /= (float)(i < 3 ? warp->in_width : warp->in_height) / 2;
    } else if (job->filter != FL_FILTER_NEAREST || warp->projective) {
        job->method = FL_WARP_DIRECT;
    } else if (suits_fixed_point(warp)) {
        job->method = FL_WARP_FIXED;
        for (int i = 0; i < 6; i++) {
            double value = i % 3 == 2 ? m[i] + m[i - 2] * 0.5 + m[i - 1] * 0.5 : m[i];
            job->fixed[i] = (uint32_t)(int64_t)floor(value * 65536 + 0.5);
        }
    } else {
        job->method = FL_WARP_STEPPED;
    }
}

/* Pillow repeats the edge, and torch sees zeros beyond it. */
static bool add_border(FlImage *image, bool repeats_edge, FlArena *arena)
{
    FlImage inner = *image;
    if (!fl_image_alloc(image, arena, inner.width + 2 * FL_WARP_BORDER,
                        inner.height + 2 * FL_WARP_BORDER, inner.channels, inner.depth))
        return false;
    size_t size = (size_t)inner.width * inner.depth, border = (size_t)FL_WARP_BORDER * inner.depth;
    for (int c = 0; c < inner.channels; c++) {
        if (!repeats_edge)
            memset(image->plane[c], 0, image->height * image->stride);
        for (int y = 0; y < image->height; y++) {
            int origin = fl_clamp(y - FL_WARP_BORDER, 0, inner.height - 1);
            const uint8_t *from = fl_image_row(&inner, c, origin);
            uint8_t *to = fl_image_row(image, c, y);
            if (repeats_edge || origin == y - FL_WARP_BORDER)
                memcpy(to + border, from, size);
            if (repeats_edge) {
                memset(to, from[0], FL_WARP_BORDER);
                memset(to + border + size, from[size - 1], FL_WARP_BORDER);
            }
        }
    }
    return true;
}

FlStatus fl_warp(const FlWarp *warp, const FlImage *source, FlRect wanted, FlArena *arena,
                 FlImage *result)
{
    static void (*const kernels[FL_CPU_LEVELS])(const FlWarpJob *) = {
        warp_patches_c,
#if FL_X86
        fl_warp_patches_avx2,
        fl_warp_patches_avx512,
#elif FL_ARM
        fl_warp_patches_neon,
#endif
    };
    FlWarpJob job = {
        .warp = warp, .held = fl_warp_source(warp, wanted), .source = *source, .wanted = wanted};
    choose_method(&job);
    if (!fl_image_alloc(&job.result, arena, (int)fl_round_up(wanted.width, FL_PATCH_WIDTH),
                        (int)fl_round_up(wanted.height, FL_PATCH_HEIGHT), source->channels,
                        source->depth))
        return FL_NO_MEMORY;
    size_t mark = fl_arena_mark(arena);
    if (job.filter != FL_FILTER_NEAREST &&
        !add_border(&job.source, warp->dialect == FL_WARP_PILLOW, arena))
        return FL_NO_MEMORY;
    kernels[fl_cpu_level()](&job);
    fl_arena_rewind(arena, mark);
    *result = fl_image_view(&job.result, (FlRect){0, 0, wanted.width, wanted.height});
    return FL_OK;
}
