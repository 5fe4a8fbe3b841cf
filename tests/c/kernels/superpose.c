#include "ops/kernels/superpose.h"
#include "kernels/harness.h"

enum { MOST = 5 };

KERNEL_CHECK(superpose, 300)
{
    int width = random_size(&trial->random, 600), height = random_size(&trial->random, 5);
    int channels = trial->round % 3 ? 3 : 1, count = random_size(&trial->random, MOST);
    trial_describe(trial, "%d images of %dx%dx%d", count, width, height, channels);
    FlImage images[MOST];
    float weights[MOST];
    for (int i = 0; i < MOST; i++) {
        images[i] = trial_image(trial, width, height, channels, 1);
        weights[i] = (float)random_size(&trial->random, 1000) / 999;
    }
    FlImage result = trial_fresh_image(trial, width, height, channels, 1);
    fl_weighted_sum(images, weights, count, &result);
    trial_output_image(trial, &result);
    fl_cross_fade(images, weights[0], &result);
    trial_output_image(trial, &result);
}

/* Each sum is of Image.blend's results for all pairs of levels, from that processor's wheel. */
KERNEL_CHECK(superpose_rounds_as_pillow, 6)
{
    FlImage images[2], result = trial_fresh_image(trial, 256, 256, 1, 1);
    for (int i = 0; i < 2; i++) {
        images[i] = trial_fresh_image(trial, 256, 256, 1, 1);
        for (int y = 0; y < 256; y++)
            for (int x = 0; x < 256; x++)
                fl_image_row(&images[i], 0, y)[x] = i ? y : x;
    }
    fl_cross_fade(images, 1.1f, &result);
    uint64_t sum = 0;
    for (int y = 0; y < 256; y++)
        for (int x = 0; x < 256; x++)
            sum += fl_image_row(&result, 0, y)[x];
    CHECK_EQUAL(sum, FL_ARM ? 8328207 : 8329136);
    trial_output_image(trial, &result);
}

KERNEL_TIMING(superpose)
{
    FlImage images[4], result = trial_fresh_image(trial, 224, 224, 3, 1);
    for (int i = 0; i < 4; i++)
        images[i] = trial_image(trial, 224, 224, 3, 1);
    TIME(trial, "sum of four 224x224") {
        fl_weighted_sum(images, (float[]){0.4f, 0.3f, 0.2f, 0.1f}, 4, &result);
    }
    TIME(trial, "fade of 224x224") {
        fl_cross_fade(images, 0.3f, &result);
    }
}
