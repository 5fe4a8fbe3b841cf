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
