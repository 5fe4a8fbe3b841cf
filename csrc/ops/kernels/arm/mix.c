#include "ops/kernels/mix.h"
#include "base/cpu.h"

#if FL_ARM
#include <arm_neon.h>

static inline float32x4_t scaled(uint16x4_t halves, float factor)
{
    return vcvt_f32_f16(vcvt_f16_f32(vcvt_f32_f16(vreinterpret_f16_u16(halves)) * factor));
}

void fl_blend_float16_neon(uint16_t *values, uint16_t *before, size_t count, float own, float other)
{
    for (size_t i = 0; i < count; i += 4) {
        uint16x4_t value = vld1_u16(values + i);
        float32x4_t sum = scaled(vld1_u16(before + i), other) + scaled(value, own);
        vst1_u16(values + i, vreinterpret_u16_f16(vcvt_f16_f32(sum)));
        vst1_u16(before + i, value);
    }
}
#endif
