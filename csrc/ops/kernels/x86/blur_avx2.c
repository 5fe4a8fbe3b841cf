#include "ops/kernels/blur_job.h"

#if FL_X86
#define TARGET FL_TARGET_AVX2
#define VECTOR_SIZE 32
#include "ops/kernels/blur_body.h"

TARGET void fl_blur_planes_avx2(const FlBlurJob *job)
{
    blur_planes(job);
}
#endif
