/* What blur.c prepares for the kernels of each instruction level. */
#ifndef FL_OPS_KERNELS_BLUR_JOB_H
#define FL_OPS_KERNELS_BLUR_JOB_H

#include "base/cpu.h"
#include "ops/kernels/blur.h"

/* Values made at a time. */
enum { FL_BLUR_BLOCK = 32 };

/* Rows stream through all passes as 32-bit values, so they never leave the first cache. Each has
 * room for a multiple of FL_SLACK values. */
typedef struct FlBlurJob {
    const FlBlur *blur;
    FlImage source, result;
    FlImage across;     /* a row for each pass across, with room for the reach before and after */
    FlImage recent;     /* in a plane for each pass down, its last rows; a power of two of them */
    uint8_t *finished;  /* one row */
    const void **lines; /* room for a pointer a tap down, before and after this address */
} FlBlurJob;

#if FL_X86
void fl_blur_planes_avx2(const FlBlurJob *job);
void fl_blur_planes_avx512(const FlBlurJob *job);
#endif

#endif
