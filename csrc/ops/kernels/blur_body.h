/* Implements the blurs for any vector width. The including file defines TARGET and VECTOR_SIZE.
 * If it defines BOXES_ON_BYTES, it has a box_lines of its own, whose rows hold bytes. */
#include <string.h>

#include "base/numeric.h"
#include "ops/kernels/blur_job.h"

#define INLINE static FL_ALWAYS_INLINE TARGET

typedef float Floats __attribute__((vector_size(VECTOR_SIZE), aligned(4), may_alias));
typedef uint32_t Words __attribute__((vector_size(VECTOR_SIZE), aligned(4), may_alias));
enum { LANES = VECTOR_SIZE / 4, VECTORS = FL_BLUR_BLOCK / LANES };

/* Returns the size of a value between passes. */
INLINE int value_size(bool boxes)
{
#ifdef BOXES_ON_BYTES
    return boxes ? 1 : 4;
#else
    (void)boxes;
    return 4;
#endif
}

/* A pass takes one line a tap, from -reach to reach: rows when it goes down, and the same row,
 * shifted, when it goes across. */
typedef struct Lines {
    bool are_rows;
    const void *const *rows;
    const uint8_t *shifted;
    int size; /* It is that of a value. */
} Lines;

INLINE const void *line(Lines lines, ptrdiff_t tap)
{
    return lines.are_rows ? lines.rows[tap] : lines.shifted + lines.size * tap;
}

INLINE void weigh_vectors(Lines lines, int reach, const float *weights, int first, int count,
                          Floats *out)
{
    Floats sums[2 * VECTORS];
    for (int v = 0; v < count; v++)
        sums[v] = ((const Floats *)line(lines, 0))[first + v] * weights[0];
    for (int k = 1; k <= reach; k++) {
        const Floats *before = line(lines, -k), *after = line(lines, k);
#if FL_ARM
        /* gcc would keep shifted vectors for later taps, and run out of registers. */
        __asm__("" : "+r"(before), "+r"(after));
#endif
        for (int v = 0; v < count; v++)
            sums[v] += (before[first + v] + after[first + v]) * weights[k];
    }
    for (int v = 0; v < count; v++)
        out[first + v] = sums[v];
}

INLINE void weigh_lines(Lines lines, int reach, const float *weights, int vectors, Floats *out)
{
    /* Four sums hide the latency of adding. */
    int first = 0;
    for (; VECTORS < 4 && first + 2 * VECTORS <= vectors; first += 2 * VECTORS)
        weigh_vectors(lines, reach, weights, first, 2 * VECTORS, out);
    for (; first < vectors; first += VECTORS)
        weigh_vectors(lines, reach, weights, first, VECTORS, out);
}

INLINE void box_lines(Lines lines, int reach, const FlBlur *blur, int axis, int padded,
                      void *restrict out);

#ifndef BOXES_ON_BYTES
INLINE void box_lines(Lines lines, int reach, const FlBlur *blur, int axis, int padded,
                      void *restrict out)
{
    int vectors = padded / LANES;
    uint32_t inner_weight = blur->inner_weight[axis], outer_weight = blur->outer_weight[axis];
#pragma GCC unroll 2
    for (int v = 0; v < vectors; v++) {
        Words inner = ((const Words *)line(lines, 0))[v];
        for (int k = 1; k < reach; k++)
            inner += ((const Words *)line(lines, -k))[v] + ((const Words *)line(lines, k))[v];
        Words outer =
            ((const Words *)line(lines, -reach))[v] + ((const Words *)line(lines, reach))[v];
        ((Words *)out)[v] = (inner * inner_weight + outer * outer_weight + (1 << 23)) >> 24;
    }
}
#endif

INLINE void run_pass(const FlBlurJob *job, Lines lines, bool boxes, int axis, int padded, void *out)
{
    const FlBlur *blur = job->blur;
    int reach = blur->reach[axis];
    if (!boxes)
        weigh_lines(lines, reach, blur->weights[axis], padded / LANES, out);
    else if (reach == 1) /* Radii up to 2.4 need only these two. */
        box_lines(lines, 1, blur, axis, padded, out);
    else if (reach == 2)
        box_lines(lines, 2, blur, axis, padded, out);
    else
        box_lines(lines, reach, blur, axis, padded, out);
}

INLINE int edge_index(int index, int size, bool boxes)
{
    int clamped = fl_clamp(index, 0, size - 1);
    return boxes ? clamped : 2 * clamped - index;
}

INLINE void widen(const uint8_t *restrict levels, int padded, bool boxes, void *restrict out)
{
    for (size_t first = 0; first < (size_t)padded; first += FL_SLACK) {
        for (size_t i = first; i < first + FL_SLACK; i++) {
            if (boxes)
                ((uint32_t *)out)[i] = levels[i];
            else
                ((float *)out)[i] = levels[i];
        }
    }
}

INLINE void narrow(const void *restrict in, int padded, bool boxes, uint8_t *restrict levels)
{
    for (size_t first = 0; first < (size_t)padded; first += FL_SLACK) {
        for (size_t i = first; i < first + FL_SLACK; i++) {
            uint32_t word = ((const uint32_t *)in)[i];
            if (!boxes) {
                /* This leaves the nearest whole number in the low bits. */
                float shifted = ((const float *)in)[i] + 0x1p23f;
                memcpy(&word, &shifted, sizeof word);
            }
            levels[i] = (uint8_t)word;
        }
    }
}

INLINE uint8_t *recent_row(const FlBlurJob *job, int pass, int y)
{
    return fl_image_row(&job->recent, pass, y & (job->recent.height - 1));
}

/* Continues a row past both ends. */
INLINE void add_margins(uint8_t *row, int width, int reach, bool boxes)
{
    const int size = value_size(boxes);
    for (ptrdiff_t k = 1; k <= reach; k++) {
        ptrdiff_t last = width - 1, inward = boxes ? 0 : k;
        memcpy(row - size * k, row + size * inward, size);
        memcpy(row + size * (last + k), row + size * (last - inward), size);
    }
}

/* Finishes row `newest`. Each earlier pass works a row ahead of the next, since a shifted load of
 * what was just stored would stall. */
INLINE void blur_across(const FlBlurJob *job, bool boxes, int channel, int newest, int padded)
{
    int width = job->source.width, reach = job->blur->reach[0],
        passes = boxes ? job->blur->passes : 1;
    for (int done = passes; done >= 0; done--) {
        int y = newest + passes - done;
        if (y < 0 || y >= job->source.height)
            continue;
        uint8_t *row = done < passes ? fl_image_row(&job->across, 0, done) : recent_row(job, 0, y);
        if (done > 0) {
            const uint8_t *from = fl_image_row(&job->across, 0, done - 1);
            run_pass(job, (Lines){.shifted = from, .size = value_size(boxes)}, boxes, 0, padded,
                     row);
        } else if (job->source.depth == 1 && value_size(boxes) > 1) {
            widen(fl_image_row(&job->source, channel, y), padded, boxes, row);
        } else {
            memcpy(row, fl_image_row(&job->source, channel, y), width * (size_t)value_size(boxes));
        }
        if (done < passes)
            add_margins(row, width, reach, boxes);
    }
}

/* Once row `newest` has been blurred across, each pass down can make one more row. */
INLINE void blur_down(const FlBlurJob *job, bool boxes, int channel, int newest, int padded)
{
    int height = job->source.height, reach = job->blur->reach[1];
    int passes = boxes ? job->blur->passes : 1;
    for (int pass = 0; pass < passes; pass++) {
        int y = newest - (pass + 1) * reach;
        if (y < 0 || y >= height)
            continue;
        for (int k = -reach; k <= reach; k++)
            job->lines[k] = recent_row(job, pass, edge_index(y + k, height, boxes));
        bool is_last = pass + 1 == passes;
        uint8_t *row = is_last ? job->finished : recent_row(job, pass + 1, y);
        run_pass(job, (Lines){.are_rows = true, .rows = job->lines}, boxes, 1, padded, row);
        uint8_t *to = fl_image_row(&job->result, channel, y);
        if (is_last && job->source.depth == 1 && value_size(boxes) > 1)
            narrow(row, padded, boxes, to);
        else if (is_last)
            memcpy(to, row, job->source.width * (size_t)value_size(boxes));
    }
}

INLINE void blur_planes_with(const FlBlurJob *job, bool boxes)
{
    int passes = boxes ? job->blur->passes : 1,
        end = job->source.height + passes * job->blur->reach[1];
    int padded = (int)fl_round_up(job->source.width, FL_BLUR_BLOCK);
    for (int c = 0; c < job->source.channels; c++) {
        for (int y = -passes; y < end; y++) {
            blur_across(job, boxes, c, y, padded);
            blur_down(job, boxes, c, y, padded);
        }
    }
}

INLINE void blur_planes(const FlBlurJob *job)
{
    /* No store of pixels can alias this copy. */
    FlBlurJob own = *job;
    if (job->blur->weights[0])
        blur_planes_with(&own, false);
    else
        blur_planes_with(&own, true);
}
