/* Describes what blur.c prepares for the kernels of each instruction level. */
#ifndef FL_OPS_KERNELS_BLUR_JOB_H
#define FL_OPS_KERNELS_BLUR_JOB_H

#include "base/cpu.h"
#include "ops/kernels/blur.h"

/* This many values are made at a time. */
enum { FL_BLUR_BLOCK = 32 };

/* Rows stream through all passes as 32-bit values or bytes, so they never leave the first cache.
 * Each has room for a multiple of FL_SLACK values. */
typedef struct FlBlurJob {
    const FlBlur *blur;
    FlImage source, result;
    /* It has a row for each horizontal pass, padded by the reach on both sides. */
    FlImage across;
    /* It has a plane for each vertical pass, with its latest rows, a power of two of them. */
    FlImage recent;
    uint8_t *finished; /* It holds one row. */
    /* There is a pointer for each vertical tap, before and after this address. */
    const void **lines;
} FlBlurJob;

void fl_blur_planes_c(const FlBlurJob *job);
#if FL_X86
void fl_blur_planes_avx2(const FlBlurJob *job);
void fl_blur_planes_avx512(const FlBlurJob *job);
#elif FL_ARM
void fl_blur_planes_neon(const FlBlurJob *job);
#endif

#endif
