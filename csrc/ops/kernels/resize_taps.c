/* The order of floating-point operations here is that of the reference libraries: a weight that
 * rounds the other way changes pixels. */
#include "ops/kernels/resize_taps.h"

#include <math.h>
#include <string.h>

#include "base/cpu.h"
#include "base/numeric.h"
#include "ops/kernels/resize_curves.h"

/* Describes a filter laid over an axis. */
typedef struct Sampling {
    FlResizeDialect dialect;
    Curve curve;
    int in_size;
    double origin, scale; /* Output `i` is centred on origin + (i + 0.5) * scale. */
    double support;       /* This is how far the filter reaches from there. */
    double squeeze;       /* It scales a distance in inputs to the curve's argument. */
    bool single;          /* Positions are rounded to float32. */
    bool all_single;      /* So is every step on the way to a weight. */
    bool repeats_edge;    /* Taps beyond the image read its edge, instead of being left out. */
} Sampling;

static bool is_torch(const FlResize *resize)
{
    return resize->dialect == FL_RESIZE_TORCH_UINT8 || resize->dialect == FL_RESIZE_TORCH_FLOAT;
}

static Curve curve_of(const FlResize *resize)
{
    switch (resize->filter) {
    case FL_FILTER_BICUBIC:
        return is_torch(resize) && !resize->antialias ? CUBIC_SHARP : CUBIC;
    case FL_FILTER_LANCZOS:
        return LANCZOS;
    case FL_FILTER_BOX:
        return BOX;
    case FL_FILTER_HAMMING:
        return HAMMING;
    default:
        return TRIANGLE;
    }
}

static Sampling sampling_of(const FlResize *resize, const FlResizeAxis *axis)
{
    static const double radius[] = {[TRIANGLE] = 1, [CUBIC] = 2, [CUBIC_SHARP] = 2,
                                    [LANCZOS] = 3,  [BOX] = 0.5, [HAMMING] = 1};
    Sampling sampling = {.dialect = resize->dialect,
                         .curve = curve_of(resize),
                         .in_size = axis->in_size,
                         .origin = fl_axis_origin(axis),
                         .scale = fl_axis_scale(axis),
                         .single = !fl_resize_is_fixed_point(resize),
                         .repeats_edge = is_torch(resize) && !resize->antialias};
    if (sampling.single)
        sampling.scale = (float)sampling.scale;
    bool antialias = resize->dialect == FL_RESIZE_PILLOW || (is_torch(resize) && resize->antialias);
    double stretch = antialias && sampling.scale > 1 ? sampling.scale : 1;
    sampling.support = radius[sampling.curve] * stretch;
    sampling.squeeze = 1 / stretch;
    sampling.all_single = sampling.single && is_torch(resize) && resize->antialias &&
                          (sampling.curve == TRIANGLE || sampling.curve == CUBIC);
    return sampling;
}

static FL_ALWAYS_INLINE double centre_of(const Sampling *sampling, int i)
{
    double centre = FL_PILLOW_MULTIPLY_ADD(i + 0.5, sampling->scale, sampling->origin);
    return choose(sampling->single, (float)centre, centre);
}

static FL_ALWAYS_INLINE FlSpan reach_of(const Sampling *sampling, double centre)
{
    double low = centre - sampling->support, high = centre + sampling->support;
    low = choose(sampling->all_single, (float)low, low);
    high = choose(sampling->all_single, (float)high, high);
    return (FlSpan){fl_max((int)(low + 0.5), 0), fl_min((int)(high + 0.5), sampling->in_size)};
}

/* With `repeats_edge`, this returns the first tap, perhaps outside the image, and gives the
 * output's distance from the input before it. */
static int locate(const Sampling *sampling, int i, double *fraction)
{
    double position = fma(sampling->scale, i + 0.5, -0.5);
    if (sampling->single)
        position = (float)position;
    if (sampling->curve == TRIANGLE && position < 0)
        position = 0;
    int before = fl_min((int)floorf((float)position), sampling->in_size - 1);
    *fraction = fmin(fmax(position - before, 0), 1);
    return before + 1 - (int)sampling->support;
}

static FlSpan source_of(const Sampling *sampling, FlSpan outputs)
{
    if (!sampling->repeats_edge)
        return (FlSpan){reach_of(sampling, centre_of(sampling, outputs.start)).start,
                        reach_of(sampling, centre_of(sampling, outputs.end - 1)).end};
    double fraction;
    int end = locate(sampling, outputs.end - 1, &fraction) + 2 * (int)sampling->support;
    return (FlSpan){fl_max(locate(sampling, outputs.start, &fraction), 0),
                    fl_min(end, sampling->in_size)};
}

/* Both weigh_ functions fill `taps` but for its weights, and return those. */
typedef struct Weights {
    double *values; /* It is NULL when out of memory. */
    double peak;    /* This is the most that a weight reached while taps were merged into it. */
} Weights;

static Weights weigh_repeating_edge(const Sampling *sampling, FlSpan outputs, FlArena *arena,
                                    FlTaps *taps)
{
    FlSpan source = source_of(sampling, outputs);
    int radius = (int)sampling->support;
    size_t count = taps->count;
    taps->taps = fl_min(2 * radius, source.end - source.start);
    double *weights = fl_arena_alloc(arena, count * taps->taps * sizeof *weights);
    if (!weights)
        return (Weights){0};
    double peak = 0;
    memset(weights, 0, count * taps->taps * sizeof *weights);
    for (int i = 0; i < taps->count; i++) {
        double fraction;
        int start = locate(sampling, outputs.start + i, &fraction);
        int first = fl_clamp(start, source.start, source.end - taps->taps);
        taps->first[i] = first - source.start;
        for (int t = 0; t < 2 * radius; t++) {
            int tap = fl_clamp(start + t, 0, sampling->in_size - 1) - first;
            double *weight = &weights[tap * count + i];
            *weight += curve_at(sampling->curve, t + 1 - radius - fraction);
            peak = *weight > peak ? *weight : peak;
        }
    }
    return (Weights){weights, peak};
}

/* Holds each output's filter, in arrays, so that every loop over outputs vectorises. */
typedef struct Filters {
    double *centre, *total;
    int *start, *end;
} Filters;

static FL_ALWAYS_INLINE void weigh_tap(Curve curve, double squeeze, Filters filters,
                                       const FlTaps *taps, int tap, double *restrict weights,
                                       double *restrict total)
{
    const int *first = taps->first;
    for (int i = 0, count = taps->count; i < count; i++) {
        int input = first[i] + tap;
        double weight = curve_at(curve, (input - filters.centre[i] + 0.5) * squeeze);
        weights[i] = choose((input >= filters.start[i]) & (input < filters.end[i]), weight, 0);
        total[i] += weights[i];
    }
}

static FL_ALWAYS_INLINE Weights weigh_normalising(Sampling sampling, FlSpan outputs, FlArena *arena,
                                                  FlTaps *taps)
{
    int count = taps->count, *first = taps->first, longest = 1;
    double *reals = fl_arena_alloc(arena, 2 * sizeof *reals * count);
    int *bounds = fl_arena_alloc(arena, 2 * sizeof *bounds * count);
    if (!reals || !bounds)
        return (Weights){0};
    Filters filters = {reals, reals + count, bounds, bounds + count};
    for (int i = 0; i < count; i++) {
        filters.centre[i] = centre_of(&sampling, outputs.start + i);
        FlSpan reach = reach_of(&sampling, filters.centre[i]);
        filters.start[i] = reach.start;
        filters.end[i] = reach.end;
        longest = fl_max(longest, reach.end - reach.start);
    }
    FlSpan source = {filters.start[0], filters.end[count - 1]};
    for (int i = 0; i < count; i++) {
        first[i] = fl_min(filters.start[i], source.end - longest);
        filters.total[i] = 0;
    }

    taps->taps = longest;
    double *weights = fl_arena_alloc(arena, sizeof *weights * count * longest);
    if (!weights)
        return (Weights){0};
    for (int t = 0; t < longest; t++) {
        double *row = weights + (size_t)t * count;
        if (sampling.curve == TRIANGLE)
            weigh_tap(TRIANGLE, sampling.squeeze, filters, taps, t, row, filters.total);
        else if (sampling.curve == CUBIC)
            weigh_tap(CUBIC, sampling.squeeze, filters, taps, t, row, filters.total);
        else
            weigh_tap(sampling.curve, sampling.squeeze, filters, taps, t, row, filters.total);
    }
    for (int i = 0; i < count; i++) {
        first[i] -= source.start;
        filters.total[i] = choose(filters.total[i] == 0, 1, filters.total[i]);
    }
    for (int t = 0; t < longest; t++)
        for (int i = 0; i < count; i++)
            weights[(size_t)t * count + i] /= filters.total[i];
    return (Weights){weights, 0};
}

static FL_ALWAYS_INLINE Weights weigh(const Sampling *sampling, FlSpan outputs, FlArena *arena,
                                      FlTaps *taps)
{
    taps->count = outputs.end - outputs.start;
    taps->first = fl_arena_alloc(arena, taps->count * sizeof *taps->first);
    if (!taps->first)
        return (Weights){0};
    return sampling->repeats_edge ? weigh_repeating_edge(sampling, outputs, arena, taps)
                                  : weigh_normalising(*sampling, outputs, arena, taps);
}

/* Torch keeps as many bits as let the largest weight of the whole axis fit an int16. */
static FL_ALWAYS_INLINE int torch_precision(Weights weights, size_t count)
{
    const double scale = 2 << FL_WEIGHT_BITS;
    int largest = (int)(weights.peak * scale), bits = 0;
    for (size_t i = 0; i < count; i++)
        largest = fl_max(largest, (int)(weights.values[i] * scale));
    while (bits < FL_WEIGHT_BITS && ((largest >> (FL_WEIGHT_BITS - 1 - bits)) + 1) / 2 < 1 << 15)
        bits++;
    return bits;
}

static FL_ALWAYS_INLINE float single_curve_at(Curve curve, float x)
{
    if (curve == TRIANGLE)
        return x < 1 ? 1 - x : 0;
    if (x < 1)
        return fmaf(fmaf(1.5f, x, -2.5f) * x, x, 1);
    return x < 2 ? fmaf(fmaf(fmaf(-0.5f, x, 2.5f), x, -4), x, 2) : 0;
}

/* After the first tap, torch's compiled loop multiplies four at a time, and fuses the rest. */
static FL_ALWAYS_INLINE bool compute_all_single(const Sampling *sampling, FlSpan outputs,
                                                FlArena *arena, FlTaps *taps)
{
    size_t count = outputs.end - outputs.start;
    FlSpan source = source_of(sampling, outputs);
    *taps = (FlTaps){.count = (int)count,
                     .taps = fl_min((int)(2 * sampling->support) + 2, source.end - source.start)};
    taps->first = fl_arena_alloc(arena, count * sizeof *taps->first);
    taps->runs = fl_arena_alloc(arena, count * sizeof *taps->runs);
    taps->real = fl_arena_alloc(arena, count * taps->taps * sizeof *taps->real);
    if (!taps->first || !taps->runs || !taps->real)
        return false;
    double squeeze = (float)sampling->squeeze;
    for (size_t i = 0; i < count; i++) {
        float centre = (float)centre_of(sampling, outputs.start + (int)i), total = 0;
        FlSpan reach = reach_of(sampling, centre);
        int first = fl_min(reach.start, source.end - taps->taps);
        int start = reach.start - first, end = fl_min(reach.end - first, taps->taps);
        taps->first[i] = first - source.start;
        taps->runs[i] = (FlTapRun){start, fl_min(start + 1 + (end - start - 1) / 4 * 4, end), end};
        for (int t = start; t < end; t++) {
            float distance = (float)(((double)((float)(first + t) - centre) + 0.5) * squeeze);
            total += taps->real[t * count + i] = single_curve_at(sampling->curve, fabsf(distance));
        }
        for (int t = start; t < end && total != 0; t++)
            taps->real[t * count + i] /= total;
    }
    return true;
}

static bool add_every_tap(FlArena *arena, FlTaps *taps)
{
    taps->runs = fl_arena_alloc(arena, taps->count * sizeof *taps->runs);
    for (int i = 0; taps->runs && i < taps->count; i++)
        taps->runs[i] = (FlTapRun){0, taps->taps, taps->taps};
    return taps->runs != NULL;
}

static FL_ALWAYS_INLINE bool compute(const Sampling *sampling, int out_size, FlSpan outputs,
                                     FlArena *arena, FlTaps *taps)
{
    if (sampling->all_single)
        return compute_all_single(sampling, outputs, arena, taps);
    Weights weighed = weigh(sampling, outputs, arena, taps);
    const double *weights = weighed.values;
    if (!weights)
        return false;
    size_t count = (size_t)taps->count * taps->taps;
    taps->fixed = fl_arena_alloc(arena, count * sizeof *taps->fixed);
    if (!taps->fixed)
        return false;
    if (sampling->single) {
        for (size_t i = 0; i < count; i++)
            taps->real[i] = (float)weights[i];
        return add_every_tap(arena, taps);
    }

    int bits = FL_WEIGHT_BITS;
    if (sampling->dialect == FL_RESIZE_TORCH_UINT8) {
        size_t mark = fl_arena_mark(arena);
        FlTaps whole = *taps;
        Weights all = taps->count == out_size
                          ? weighed
                          : weigh(sampling, (FlSpan){0, out_size}, arena, &whole);
        if (!all.values)
            return false;
        bits = torch_precision(all, (size_t)whole.count * whole.taps);
        fl_arena_rewind(arena, mark);
    }
    double one = 1 << bits;
    int32_t *fixed = taps->fixed, unit = 1 << (FL_WEIGHT_BITS - bits);
    for (size_t i = 0; i < count; i++)
        fixed[i] = (int32_t)(weights[i] * one + copysign(0.5, weights[i])) * unit;
    return true;
}

/* This compiles the same C for each level, for the compiler to vectorise. */
#define COMPUTE_AT(level, target)                                                                  \
    target static bool compute_##level(const Sampling *sampling, int out_size, FlSpan outputs,     \
                                       FlArena *arena, FlTaps *taps)                               \
    {                                                                                              \
        return compute(sampling, out_size, outputs, arena, taps);                                  \
    }

COMPUTE_AT(c, )
#if FL_X86
COMPUTE_AT(avx2, FL_TARGET_AVX2)
COMPUTE_AT(avx512, FL_TARGET_AVX512)
#endif

FlSpan fl_taps_source(const FlResize *resize, const FlResizeAxis *axis, FlSpan outputs)
{
    if (fl_axis_is_unchanged(axis))
        return outputs;
    if (fl_resize_is_nearest(resize))
        return fl_pick_nearest(resize, axis, outputs, NULL);
    Sampling sampling = sampling_of(resize, axis);
    return source_of(&sampling, outputs);
}

/* Gives each output a single tap. */
static bool pick(const FlResize *resize, const FlResizeAxis *axis, FlSpan outputs, FlArena *arena,
                 FlTaps *taps)
{
    int count = outputs.end - outputs.start;
    *taps = (FlTaps){.count = count, .taps = 1};
    taps->first = fl_arena_alloc(arena, count * sizeof *taps->first);
    taps->real = fl_arena_alloc(arena, count * sizeof *taps->real);
    if (!taps->first || !taps->real)
        return false;
    for (int i = 0; i < count; i++) {
        taps->first[i] = i;
        if (fl_resize_is_fixed_point(resize))
            taps->fixed[i] = 1 << FL_WEIGHT_BITS;
        else
            taps->real[i] = 1;
    }
    if (!fl_axis_is_unchanged(axis))
        fl_pick_nearest(resize, axis, outputs, taps->first);
    return fl_resize_is_fixed_point(resize) || add_every_tap(arena, taps);
}

bool fl_taps_compute(const FlResize *resize, const FlResizeAxis *axis, FlSpan outputs,
                     FlArena *arena, FlTaps *taps)
{
    if (fl_resize_is_nearest(resize) || fl_axis_is_unchanged(axis))
        return pick(resize, axis, outputs, arena, taps);
    Sampling sampling = sampling_of(resize, axis);
#if FL_X86
    if (fl_cpu_level() == FL_CPU_AVX512)
        return compute_avx512(&sampling, axis->out_size, outputs, arena, taps);
    if (fl_cpu_level() == FL_CPU_AVX2)
        return compute_avx2(&sampling, axis->out_size, outputs, arena, taps);
#endif
    return compute_c(&sampling, axis->out_size, outputs, arena, taps);
}
