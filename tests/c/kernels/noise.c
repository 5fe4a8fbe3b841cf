#include <math.h>

#include "kernels/harness.h"
#include "ops/kernels/noise.h"

KERNEL_CHECK(normal_noise, 200)
{
    size_t count = 15 + random_size(&trial->random, 3000);
    trial_describe(trial, "%zu values", count);
    FlTwister twister;
    fl_twister_seed(&twister, trial->round);
    FlRandom random = {.twisters = &twister};
    for (int skipped = random_size(&trial->random, 700); skipped > 0; skipped--)
        fl_torch_rand(&random);
    float *values = trial_buffer(trial, count * sizeof *values, sizeof *values);
    fl_normal_noise(twister, values, count);
    trial_output(trial, values, count * sizeof *values);

    for (size_t block = 0; block + 32 <= count; block += 16) {
        float uniform[16];
        for (int i = 0; i < 16; i++)
            uniform[i] = fl_torch_rand(&random);
        for (int i = 0; i < 8; i++) {
            double radius = sqrt(-2 * log(1.0 - uniform[i]));
            double angle = uniform[i + 8] * (float)(2 * M_PI);
            CHECK(fabs(values[block + i] - radius * cos(angle)) < 1e-6);
            CHECK(fabs(values[block + i + 8] - radius * sin(angle)) < 1e-6);
        }
    }
}

KERNEL_TIMING(normal_noise)
{
    enum { COUNT = 3 * 92 * 92 };
    FlTwister twister;
    fl_twister_seed(&twister, 0);
    float *values = trial_buffer(trial, COUNT * sizeof *values, FL_SLACK);
    TIME(trial, "3x92x92") {
        fl_normal_noise(twister, values, COUNT);
    }
}
