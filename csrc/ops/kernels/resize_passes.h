/* Declares the passes of a resize, at each instruction level. */
#ifndef FL_OPS_KERNELS_RESIZE_PASSES_H
#define FL_OPS_KERNELS_RESIZE_PASSES_H

#include "base/cpu.h"
#include "ops/kernels/resize_taps.h"

/* Resizes one axis into a fresh `result`. Returns false when out of memory. */
typedef bool FlResizePass(const FlTaps *taps, const FlImage *source, const FlImage *result,
                          FlArena *arena);

typedef struct FlResizePasses {
    /* These take uint8 to uint8, with fixed-point weights. */
    FlResizePass *across, *down;
    /* The first takes either depth to float32, and the second takes float32 to either. */
    FlResizePass *across_real, *down_real;
} FlResizePasses;

FlResizePass fl_resize_across_c, fl_resize_down_c;
FlResizePass fl_resize_across_real_c, fl_resize_down_real_c;

#if FL_X86
FlResizePass fl_resize_across_avx2, fl_resize_down_avx2;
FlResizePass fl_resize_across_real_avx2, fl_resize_down_real_avx2;
FlResizePass fl_resize_across_avx512, fl_resize_down_avx512;
#elif FL_ARM
FlResizePass fl_resize_across_neon, fl_resize_down_neon;
FlResizePass fl_resize_across_real_neon, fl_resize_down_real_neon;
#endif

/* The rest is for the vector levels only. */

/* Transposes the first plane into the rows of a fresh image. */
void fl_resize_transpose(const FlImage *source, const FlImage *result);

/* Resizes the height, with weights in whatever form its level packs them. */
typedef void FlDownKernel(const FlTaps *taps, const void *weights, const FlImage *source,
                          const FlImage *result);

/* Resizes the width by turning bands of rows into columns, for when the inputs of neighbouring
 * outputs lie too far apart for a shuffle. */
bool fl_resize_transposed(FlDownKernel *down, const FlTaps *taps, const void *weights,
                          const FlImage *source, const FlImage *result, FlArena *arena);

/* Runs `call` with TAPS a constant for the counts up to 6, and `otherwise` for any other. */
#define FL_WITH_TAPS(count, otherwise, call)                                                       \
    switch (count) {                                                                               \
        FL_TAPS_CASE(case 1, 1, call)                                                              \
        FL_TAPS_CASE(case 2, 2, call)                                                              \
        FL_TAPS_CASE(case 3, 3, call)                                                              \
        FL_TAPS_CASE(case 4, 4, call)                                                              \
        FL_TAPS_CASE(case 5, 5, call)                                                              \
        FL_TAPS_CASE(case 6, 6, call)                                                              \
        FL_TAPS_CASE(default, otherwise, call)                                                     \
    }
#define FL_TAPS_CASE(label, count, call)                                                           \
    label:                                                                                         \
    {                                                                                              \
        const int TAPS = count;                                                                    \
        call;                                                                                      \
        break;                                                                                     \
    }

#endif
