#include "ops/kernels/blur.h"

#include <string.h>

#include "base/numeric.h"
#include "kernels/harness.h"

enum { MAX_REACH = 12 };

/* A triangle. */
static const float *weights_for(Trial *trial, int reach)
{
    float *weights = trial_buffer(trial, (reach + 1) * sizeof *weights, sizeof *weights);
    for (int k = 0; k <= reach; k++)
        weights[k] = (float)(reach + 1 - k) / (float)((reach + 1) * (reach + 1));
    return weights;
}

static FlBlur weighted_blur(Trial *trial, int x, int y)
{
    return (FlBlur){.reach = {x, y}, .weights = {weights_for(trial, x), weights_for(trial, y)}};
}

static FlImage any_image(Trial *trial, int depth)
{
    int width = random_size(&trial->random, 150), height = random_size(&trial->random, 40);
    return trial_image(trial, width, height, random_one_in(&trial->random, 3) ? 1 : 3, depth);
}

static void check_one(Trial *trial, FlBlur blur, const FlImage *source)
{
    FlImage result;
    trial_describe(trial, "%dx%d of depth %d, reach %d and %d", source->width, source->height,
                   source->depth, blur.reach[0], blur.reach[1]);
    CHECK(fl_blur(&blur, source, trial->arena, &result) == FL_OK);
    trial_output_image(trial, &result);
}

KERNEL_CHECK(blur_weights, 300)
{
    FlImage source = any_image(trial, trial->round % 3 ? 1 : 4);
    int x = random_size(&trial->random, fl_min(source.width, MAX_REACH)) - 1;
    int y = random_size(&trial->random, fl_min(source.height, MAX_REACH)) - 1;
    check_one(trial, weighted_blur(trial, x, y), &source);
}

KERNEL_CHECK(blur_boxes, 300)
{
    FlImage source = any_image(trial, 1);
    float unit = trial->round % 4 ? 0.003f : 0.03f;
    float x = unit * (float)(random_size(&trial->random, 1000) - 1);
    float y = trial->round % 3 ? x : unit * (float)(random_size(&trial->random, 1000) - 1);
    check_one(trial, trial->round % 5 ? fl_pillow_blur(x, y) : fl_pillow_box_blur(x, y), &source);
}

/* Around here the sum of a box outgrows 16 bits. */
KERNEL_CHECK(blur_wide_boxes, 8)
{
    FlImage source = trial_fresh_image(trial, 20, 5, 1, 1);
    memset(source.plane[0], 255, source.height * source.stride);
    float wide = 127.5f + (float)(trial->round >> 1);
    check_one(trial, trial->round % 2 ? fl_pillow_box_blur(wide, 1) : fl_pillow_box_blur(1, wide),
              &source);
}

static void time_one(Trial *trial, const char *label, FlBlur blur)
{
    FlImage source = trial_image(trial, 224, 224, 3, 1), result;
    TIME(trial, label) {
        fl_blur(&blur, &source, trial->arena, &result);
    }
}

KERNEL_TIMING(blur)
{
    time_one(trial, "224x224, 5 taps", weighted_blur(trial, 2, 2));
    time_one(trial, "224x224, 11 taps", weighted_blur(trial, 5, 5));
    time_one(trial, "224x224, 19 taps", weighted_blur(trial, 9, 9));
    time_one(trial, "224x224, Pillow's radius 1", fl_pillow_blur(1, 1));
    time_one(trial, "224x224, Pillow's radius 2", fl_pillow_blur(2, 2));
}
