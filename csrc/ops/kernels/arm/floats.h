/* Converts between sixteen levels and four vectors of floats. */
#ifndef FL_OPS_KERNELS_ARM_FLOATS_H
#define FL_OPS_KERNELS_ARM_FLOATS_H

#include <arm_neon.h>

#include "base/cpu.h"

static FL_ALWAYS_INLINE float32x4_t fl_floats_of(uint8x16_t levels, int quarter)
{
    uint32_t first = 0xffffff00 + 4 * quarter; /* The upper three bytes select zeros. */
    uint32x4_t places = {first, first + 1, first + 2, first + 3};
    return vcvtq_f32_u32(vreinterpretq_u32_u8(vqtbl1q_u8(levels, vreinterpretq_u8_u32(places))));
}

/* Saturates. */
static FL_ALWAYS_INLINE uint8x16_t fl_levels_of(uint32x4_t a, uint32x4_t b, uint32x4_t c,
                                                uint32x4_t d)
{
    return vqmovn_high_u16(vqmovn_u16(vqmovn_high_u32(vqmovn_u32(a), b)),
                           vqmovn_high_u32(vqmovn_u32(c), d));
}

#endif
