/* Says, along one axis of a resize, which inputs each output reads and with what weights. */
#ifndef FL_OPS_KERNELS_RESIZE_TAPS_H
#define FL_OPS_KERNELS_RESIZE_TAPS_H

#include "ops/kernels/resize.h"

/* This is Pillow's precision, which leaves an int32 sum of uint8 values two bits for overshoot.
 * Torch's coarser weights are scaled up to it, which changes no result. */
#define FL_WEIGHT_BITS 22

typedef struct FlSpan {
    int start, end;
} FlSpan;

/* Says how one output's float32 sum is made. It starts from -0, which changes no product, and takes
 * the taps from `start` to `end` in order. From `fused` on, products are added without rounding. */
typedef struct FlTapRun {
    int start, fused, end;
} FlTapRun;

/* Output `i` is the sum over `t < taps` of input `first[i] + t` times weight `t * count + i`.
 * Inputs count from the start of the source span, and no tap lies outside it. */
typedef struct FlTaps {
    int count, taps;
    int *first; /* It never decreases. */
    union {
        /* These are set if fl_resize_is_fixed_point. Each stands for a number in (-2, 2). */
        int32_t *fixed;
        float *real;
    };
    FlTapRun *runs; /* These go with `real`. */
} FlTaps;

static inline bool fl_resize_is_nearest(const FlResize *resize)
{
    return resize->filter == FL_FILTER_NEAREST || resize->filter == FL_FILTER_NEAREST_EXACT;
}

static inline bool fl_resize_is_fixed_point(const FlResize *resize)
{
    return resize->dialect == FL_RESIZE_PILLOW || resize->dialect == FL_RESIZE_TORCH_UINT8 ||
           fl_resize_is_nearest(resize);
}

static inline bool fl_axis_is_unchanged(const FlResizeAxis *axis)
{
    return axis->in_size == axis->out_size && axis->start == 0 && axis->end == axis->in_size;
}

/* Output `i` is centred on origin + (i + 0.5) * scale. Pillow's box is float32. */
static inline double fl_axis_origin(const FlResizeAxis *axis)
{
    return (float)axis->start;
}

static inline double fl_axis_scale(const FlResizeAxis *axis)
{
    return (double)((float)axis->end - (float)axis->start) / axis->out_size;
}

/* For the nearest filters, this returns the inputs that `outputs` read, and unless `picks` is NULL
 * gives each output's input, counted from the first of those. */
FlSpan fl_pick_nearest(const FlResize *resize, const FlResizeAxis *axis, FlSpan outputs,
                       int *picks);

/* Returns the inputs that `outputs` read. `axis` is one of those of `resize`. */
FlSpan fl_taps_source(const FlResize *resize, const FlResizeAxis *axis, FlSpan outputs);

/* Returns false when out of memory. */
bool fl_taps_compute(const FlResize *resize, const FlResizeAxis *axis, FlSpan outputs,
                     FlArena *arena, FlTaps *taps);

#endif
