#include <string.h>

#include "ops/kernels/noise_body.h"
#include "ops/variates.h"

static void noise_blocks_c(FlTwister *twister, float *values, size_t count)
{
    noise_blocks(twister, values, count);
}

_Static_assert(FL_GENERATOR_TORCH == 0, "one twister stands in for the array");

/* torch makes less than a block in this way, which alone uses and leaves a spare number. */
static void noise_one_by_one(FlTwister *twister, float *values, size_t count)
{
    FlRandom random = {.twisters = twister};
    FlSpareNormal unused = {0}; /* The twister holds its own. */
    for (size_t i = 0; i < count; i++)
        values[i] = (float)fl_torch_normal(&random, &unused);
}

void fl_normal_noise(FlTwister twister, float *values, size_t count)
{
    static void (*const kernels[FL_CPU_LEVELS])(FlTwister *, float *, size_t) = {
        noise_blocks_c,
#if FL_X86
        fl_noise_blocks_avx2,
        fl_noise_blocks_avx512,
#elif FL_ARM
        noise_blocks_c,
#endif
    };
    if (count >= FL_NOISE_BLOCK)
        kernels[fl_cpu_level()](&twister, values, count);
    else
        noise_one_by_one(&twister, values, count);
}

void fl_skip_normal_noise(FlTwister *twister, size_t count)
{
    if (count < FL_NOISE_BLOCK) {
        float unused[FL_NOISE_BLOCK];
        noise_one_by_one(twister, unused, count);
        return;
    }
    size_t left = count + (count % FL_NOISE_BLOCK != 0 ? FL_NOISE_BLOCK : 0);
    while (twister->next + left > FL_TWISTER_WORDS) {
        left -= FL_TWISTER_WORDS - twister->next;
        twister->next = FL_TWISTER_WORDS;
        fl_twister_refill(twister);
    }
    twister->next += (uint32_t)left;
}
