#include "ops/kernels/superpose_body.h"

static void superpose_c(FlSuperposition sum, const FlImage *result)
{
    superpose(sum, result);
}

static void (*const kernels[FL_CPU_LEVELS])(FlSuperposition, const FlImage *) = {
    superpose_c,
#if FL_X86
    fl_superpose_avx2,
    fl_superpose_avx512,
#elif FL_ARM
    superpose_c,
#endif
};

void fl_weighted_sum(const FlImage *images, const float *weights, int count, const FlImage *result)
{
    kernels[fl_cpu_level()]((FlSuperposition){images, weights, count, false}, result);
}

void fl_cross_fade(const FlImage images[2], float weight, const FlImage *result)
{
    kernels[fl_cpu_level()]((FlSuperposition){images, &weight, 2, true}, result);
}
