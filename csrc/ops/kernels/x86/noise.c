#include "ops/kernels/noise_body.h"

#if FL_X86
FL_TARGET_AVX2 void fl_noise_blocks_avx2(FlTwister *twister, float *values, size_t count)
{
    noise_blocks(twister, values, count);
}

FL_TARGET_AVX512 void fl_noise_blocks_avx512(FlTwister *twister, float *values, size_t count)
{
    noise_blocks(twister, values, count);
}
#endif
