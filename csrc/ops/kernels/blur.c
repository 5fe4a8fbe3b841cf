#include "ops/kernels/blur.h"

#include <math.h>

#define TARGET
#define VECTOR_SIZE 16
#include "ops/kernels/blur_body.h"

void fl_blur_planes_c(const FlBlurJob *job)
{
    blur_planes(job);
}

/* Returns the fractional radius of boxes whose variances add up to the Gaussian's (Gwosdek and
 * others, 2011), in the precision that Pillow has at each point. */
static float box_radius(float radius)
{
    float variance = radius * radius / FL_BOX_PASSES;
    float whole = floorf(((float)sqrt(12.0 * variance + 1) - 1) / 2);
    float fraction = (2 * whole + 1) * (whole * (whole + 1) - 3 * variance) /
                     (6 * (variance - (whole + 1) * (whole + 1)));
    return whole + fraction;
}

FlBlur fl_pillow_box_blur(float radius_x, float radius_y)
{
    FlBlur blur = {.passes = 1};
    for (int axis = 0; axis < 2; axis++) {
        float radius = axis == 0 ? radius_x : radius_y;
        int inner = (int)radius;
        blur.reach[axis] = inner + 1;
        blur.inner_weight[axis] = (uint32_t)(0x1p24f / (radius * 2 + 1));
        blur.outer_weight[axis] = ((1 << 24) - (2 * inner + 1) * blur.inner_weight[axis]) / 2;
    }
    return blur;
}

FlBlur fl_pillow_blur(float radius_x, float radius_y)
{
    FlBlur blur = fl_pillow_box_blur(box_radius(radius_x), box_radius(radius_y));
    blur.passes = FL_BOX_PASSES;
    return blur;
}

static bool alloc_rows(FlBlurJob *job, FlArena *arena)
{
    const int *reach = job->blur->reach;
    int padded_width = (int)fl_round_up(job->source.width, FL_SLACK);
    int margin = (int)fl_round_up(reach[0], FL_SLACK / sizeof(float));
    int passes = job->blur->weights[0] ? 1 : job->blur->passes, kept = 1;
    while (kept < fl_min(2 * reach[1] + 1, job->source.height))
        kept *= 2;
    const void **lines = fl_arena_alloc(arena, (2 * (size_t)reach[1] + 1) * sizeof *lines);
    if (!lines ||
        !fl_image_alloc(&job->across, arena, padded_width + 2 * margin, passes + 1, 1,
                        sizeof(float)) ||
        !fl_image_alloc(&job->recent, arena, padded_width, kept, passes, sizeof(float)))
        return false;
    /* Undefined values past a row's end could be denormal, which is slow. */
    memset(job->across.plane[0], 0, job->across.height * job->across.stride);
    job->finished = fl_image_row(&job->across, 0, passes);
    job->across = fl_image_view(&job->across, (FlRect){margin, 0, padded_width, passes});
    job->lines = lines + reach[1];
    return true;
}

FlStatus fl_blur(const FlBlur *blur, const FlImage *source, FlArena *arena, FlImage *result)
{
    static void (*const kernels[FL_CPU_LEVELS])(const FlBlurJob *) = {
        fl_blur_planes_c,
#if FL_X86
        fl_blur_planes_avx2,
        fl_blur_planes_avx512,
#elif FL_ARM
        fl_blur_planes_neon,
#endif
    };
    FlBlurJob job = {.blur = blur, .source = *source};
    if (!fl_image_alloc(&job.result, arena, source->width, source->height, source->channels,
                        source->depth))
        return FL_NO_MEMORY;
    size_t mark = fl_arena_mark(arena);
    if (!alloc_rows(&job, arena))
        return FL_NO_MEMORY;
    kernels[fl_cpu_level()](&job);
    fl_arena_rewind(arena, mark);
    *result = job.result;
    return FL_OK;
}
