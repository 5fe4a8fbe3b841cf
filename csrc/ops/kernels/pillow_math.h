/* Pillow's wheels for 64-bit Arm fuse multiplications with additions, and those for x86-64 do not,
 * so their pixels differ. We follow the wheel of the processor that we are built for. */
#ifndef FL_OPS_KERNELS_PILLOW_MATH_H
#define FL_OPS_KERNELS_PILLOW_MATH_H

#include <math.h>

#include "base/cpu.h"

#define FL_PILLOW_FUSES FL_ARM

/* FL_PILLOW_MULTIPLY_ADD is a * b + c, in floats or doubles. Use it just where the disassembly of
 * Pillow's `_imaging` for Arm has a fused instruction, unless the product is exact anyway.
 * FlPillowProduct holds the product of two floats as it enters that sum. */
#if FL_PILLOW_FUSES
#define FL_PILLOW_MULTIPLY_ADD(a, b, c) _Generic((a) * (b), float: fmaf, double: fma)(a, b, c)
typedef double FlPillowProduct;
#else
#define FL_PILLOW_MULTIPLY_ADD(a, b, c) ((c) + (a) * (b))
typedef float FlPillowProduct;
#endif

#endif
