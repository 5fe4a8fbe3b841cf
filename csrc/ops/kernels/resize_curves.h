/* Defines the filters of a resize, as functions of the distance from their centre. They are inlined
 * into the loops of resize_taps.c, and keep the reference libraries' order of operations. */
#ifndef FL_OPS_KERNELS_RESIZE_CURVES_H
#define FL_OPS_KERNELS_RESIZE_CURVES_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "base/cpu.h"
#include "ops/kernels/pillow_math.h"

typedef enum Curve {
    TRIANGLE,
    CUBIC,       /* It has a = -0.5. */
    CUBIC_SHARP, /* It has a = -0.75, for torch without antialiasing. */
    LANCZOS,
    BOX,
    HAMMING,
} Curve;

/* Compilers vectorise this where they would not a branch around floating-point arithmetic. */
static FL_ALWAYS_INLINE double choose(bool condition, double yes, double no)
{
    uint64_t mask = -(uint64_t)condition, yes_bits, no_bits;
    memcpy(&yes_bits, &yes, sizeof yes);
    memcpy(&no_bits, &no, sizeof no);
    yes_bits = (yes_bits & mask) | (no_bits & ~mask);
    memcpy(&yes, &yes_bits, sizeof yes);
    return yes;
}

static inline double sinc(double x)
{
    return x == 0 ? 1 : sin(x * M_PI) / (x * M_PI);
}

static FL_ALWAYS_INLINE double cubic(double x)
{
    double outer = FL_PILLOW_MULTIPLY_ADD(FL_PILLOW_MULTIPLY_ADD(x - 5, x, 8), x, -4) * -0.5;
    return choose(x < 1, FL_PILLOW_MULTIPLY_ADD(FL_PILLOW_MULTIPLY_ADD(1.5, x, -2.5) * x, x, 1),
                  choose(x < 2, outer, 0));
}

/* Torch's builds for AVX2 fuse these multiplications and additions. */
static FL_ALWAYS_INLINE double sharp_cubic(double x)
{
    const double a = -0.75;
    double inner = fma(fma(a + 2, x, -(a + 3)) * x, x, 1);
    double outer = fma(fma(fma(a, x, -5 * a), x, 8 * a), x, -4 * a);
    return choose(x < 1, inner, choose(x < 2, outer, 0));
}

static FL_ALWAYS_INLINE double curve_at(Curve curve, double offset)
{
    double x = fabs(offset);
    switch (curve) {
    case TRIANGLE:
        return choose(x < 1, 1 - x, 0);
    case CUBIC:
        return cubic(x);
    case CUBIC_SHARP:
        return sharp_cubic(x);
    case LANCZOS:
        return offset >= -3 && offset < 3 ? sinc(x) * sinc(x / 3) : 0;
    case BOX:
        return offset > -0.5 && offset <= 0.5;
    default:
        return x == 0  ? 1
               : x < 1 ? sinc(x) * FL_PILLOW_MULTIPLY_ADD(0.46f, cos(x * M_PI), 0.54f)
                       : 0;
    }
}

#endif
