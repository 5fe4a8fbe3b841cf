/* The passes of a resize, at each instruction level. */
#ifndef FL_OPS_KERNELS_RESIZE_PASSES_H
#define FL_OPS_KERNELS_RESIZE_PASSES_H

#include "base/cpu.h"
#include "ops/kernels/resize_taps.h"

/* Resizes one axis into a fresh `result`. False when out of memory. */
typedef bool FlResizePass(const FlTaps *taps, const FlImage *source, const FlImage *result,
                          FlArena *arena);

typedef struct FlResizePasses {
    FlResizePass *across, *down;           /* uint8 to uint8, with fixed-point weights */
    FlResizePass *across_real, *down_real; /* either depth to float32, and float32 to either */
} FlResizePasses;

FlResizePass fl_resize_across_c, fl_resize_down_c;
FlResizePass fl_resize_across_real_c, fl_resize_down_real_c;

#endif
