#include "ops/kernels/blur_job.h"

#if FL_X86
#define TARGET FL_TARGET_AVX512
#define VECTOR_SIZE 64
#include "ops/kernels/blur_body.h"

TARGET void fl_blur_planes_avx512(const FlBlurJob *job)
{
    blur_planes(job);
}
#endif
