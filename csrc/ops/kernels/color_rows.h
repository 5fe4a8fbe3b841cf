/* Declares what color.h does to a single row, at each instruction level. */
#ifndef FL_OPS_KERNELS_COLOR_ROWS_H
#define FL_OPS_KERNELS_COLOR_ROWS_H

#include "base/cpu.h"
#include "base/dtype.h"
#include "ops/kernels/color.h"

/* A kernel may read FL_SLACK bytes before and after its input, and write up to a multiple of
 * FL_SLACK bytes. Rows hold uint8 values, except in the kernels named real. */
typedef struct FlColorKernels {
    void (*grey)(const uint8_t *const rgb[3], int count, FlColorMath math, uint8_t *out);
    /* `out` may be `other`. */
    void (*blend)(const uint8_t *in, const uint8_t *other, int count, FlBlend blend, uint8_t *out);
    void (*blend_real)(const float *in, const float *other, int count, FlBlend blend, float *out);
    void (*blend_real_with)(float *values, int count, float other, FlBlend blend);
    /* Computes the 3x3 mean that counts its centre five times. The first and last results are
     * undefined. */
    void (*smooth)(const uint8_t *in, ptrdiff_t stride, int count, uint8_t *out);
    void (*hue)(const uint8_t *const rgb[3], int count, FlHueShift shift, uint8_t *const out[3]);
    void (*hue_real)(const uint8_t *const rgb[3], int count, FlHueShift shift,
                     uint8_t *const out[3]);
    uint32_t (*sum)(const uint8_t *in, int count);
    /* It takes a whole plane, since rows are too short to be worth reducing one by one. */
    FlExtremes (*range)(const FlImage *image, int channel);
} FlColorKernels;

/* These are the weights of ITU-R 601 luma, in Pillow's 16-bit fixed point and as torchvision rounds
 * them. */
enum { FL_GREY_RED = 19595, FL_GREY_GREEN = 38470, FL_GREY_BLUE = 7471 };
static const float FL_GREY_WEIGHTS[3] = {0.2989f, 0.587f, 0.114f};

const FlColorKernels *fl_color_kernels(void);

#if FL_X86
extern const FlColorKernels fl_color_kernels_avx2, fl_color_kernels_avx512;
#elif FL_ARM
extern const FlColorKernels fl_color_kernels_neon;
#endif

#endif
