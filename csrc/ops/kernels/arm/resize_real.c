#include "ops/kernels/resize_passes.h"

#if FL_ARM
#include "ops/kernels/arm/floats.h"

#define AT_LEVEL(name) name##_neon
#define TARGET
#define KERNEL static FL_ALWAYS_INLINE
typedef float32x4_t Floats;

#include "ops/kernels/resize_real_body.h"

KERNEL Floats each(float value)
{
    return vdupq_n_f32(value);
}

KERNEL Floats multiply_add(Floats a, Floats b, Floats sum)
{
    return vfmaq_f32(sum, a, b);
}

KERNEL Floats load_values(const uint8_t *row, int x, int vector, int depth)
{
    if (depth == 4)
        return vld1q_f32((const float *)row + x + LANES * vector);
    return fl_floats_of(vld1q_u8(row + x + vector / 4 * 16), vector % 4);
}

KERNEL void store_levels(uint8_t *out, const Floats sums[VECTORS])
{
    for (int i = 0; i < VECTORS; i += 4)
        vst1q_u8(out + LANES * i,
                 fl_levels_of(vcvtnq_u32_f32(sums[i]), vcvtnq_u32_f32(sums[i + 1]),
                              vcvtnq_u32_f32(sums[i + 2]), vcvtnq_u32_f32(sums[i + 3])));
}
#endif
