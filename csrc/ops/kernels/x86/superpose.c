#include "ops/kernels/superpose_body.h"

#if FL_X86
FL_TARGET_AVX2 void fl_superpose_avx2(FlSuperposition sum, const FlImage *result)
{
    superpose(sum, result);
}

FL_TARGET_AVX512 void fl_superpose_avx512(FlSuperposition sum, const FlImage *result)
{
    superpose(sum, result);
}
#endif
