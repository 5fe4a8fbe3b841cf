#include "ops/kernels/noise_body.h"
#include "ops/variates.h"

static void noise_blocks_c(FlTwister *twister, float *values, size_t count)
{
    noise_blocks(twister, values, count);
}

void fl_normal_noise(FlTwister twister, float *values, size_t count)
{
    static void (*const kernels[FL_CPU_LEVELS])(FlTwister *, float *, size_t) = {
        noise_blocks_c,
#if FL_X86
        fl_noise_blocks_avx2,
        fl_noise_blocks_avx512,
#endif
    };
    if (count >= FL_NOISE_BLOCK) {
        kernels[fl_cpu_level()](&twister, values, count);
        return;
    }
    _Static_assert(FL_GENERATOR_TORCH == 0, "one twister stands in for the array");
    FlRandom random = {.twisters = &twister};
    FlSpareNormal spare = {0};
    for (size_t i = 0; i < count; i++)
        values[i] = (float)fl_torch_normal(&random, &spare);
}

size_t fl_normal_noise_words(size_t count)
{
    if (count < FL_NOISE_BLOCK)
        return 2 * fl_round_up(count, 2);
    return count + (count % FL_NOISE_BLOCK != 0 ? FL_NOISE_BLOCK : 0);
}
