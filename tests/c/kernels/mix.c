#include "ops/kernels/mix.h"
#include "kernels/harness.h"

static FlImageStack half_stack(Trial *trial, int count, int height, int width)
{
    size_t values = (size_t)count * 3 * height * width;
    uint16_t *data = trial_buffer(trial, 2 * values, 2);
    for (size_t i = 0; i < values; i++)
        data[i] = fl_to_float16((float)random_real(&trial->random, -4, 4));
    return (FlImageStack){data, count, 3, height, width, FL_FLOAT16, false};
}

KERNEL_CHECK(mix_float16, 60)
{
    Random *random = &trial->random;
    int count = random_int(random, 1, 4), height = random_size(random, 70);
    FlImageStack images = half_stack(trial, count, height, random_size(random, 70));
    fl_mix(&(FlMix){.kind = FL_MIX_BLEND, .own_share = random_real(random, 0, 1)}, images);
    trial_output(trial, images.data, (size_t)count * 3 * height * images.width * 2);
}

KERNEL_TIMING(mix_float16)
{
    FlImageStack images = half_stack(trial, 8, 224, 224);
    TIME(trial, "8 images of 224x224") {
        fl_mix(&(FlMix){.kind = FL_MIX_BLEND, .own_share = 0.3}, images);
    }
}
