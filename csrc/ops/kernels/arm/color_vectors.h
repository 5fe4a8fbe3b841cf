/* Defines the operations of ../color_vectors.h. */
#ifndef FL_OPS_KERNELS_ARM_COLOR_VECTORS_H
#define FL_OPS_KERNELS_ARM_COLOR_VECTORS_H

#include "ops/kernels/arm/floats.h"

#define AT_LEVEL(name) name##_neon
#define TARGET
#define KERNEL static FL_ALWAYS_INLINE
#define EACH_BYTE(value) vdupq_n_u8((uint8_t)(value))
#define EACH_FLOAT vdupq_n_f32
typedef uint8x16_t Vector, ByteMask;
typedef float32x4_t Floats;
typedef uint32x4_t FloatMask;

#include "ops/kernels/color_vectors.h"

KERNEL ByteMask bytes_equal(Vector a, Vector b)
{
    return vceqq_u8(a, b);
}

KERNEL ByteMask bytes_at_most(Vector a, Vector b)
{
    return vcleq_u8(a, b);
}

KERNEL Vector pick_bytes(ByteMask mask, Vector yes, Vector no)
{
    return vbslq_u8(mask, yes, no);
}

KERNEL FloatMask floats_equal(Floats a, Floats b)
{
    return vceqq_f32(a, b);
}

KERNEL FloatMask floats_less(Floats a, Floats b)
{
    return vcltq_f32(a, b);
}

KERNEL Floats pick_floats(FloatMask mask, Floats yes, Floats no)
{
    return vbslq_f32(mask, yes, no);
}

KERNEL Vector add_bytes(Vector a, Vector b)
{
    return vaddq_u8(a, b);
}

KERNEL Vector subtract_bytes(Vector a, Vector b)
{
    return vsubq_u8(a, b);
}

KERNEL Vector min_bytes(Vector a, Vector b)
{
    return vminq_u8(a, b);
}

KERNEL Vector max_bytes(Vector a, Vector b)
{
    return vmaxq_u8(a, b);
}

KERNEL Vector abs_bytes(Vector bytes)
{
    return vreinterpretq_u8_s8(vabsq_s8(vreinterpretq_s8_u8(bytes)));
}

KERNEL Floats min_floats(Floats a, Floats b)
{
    return pick_floats(floats_less(a, b), a, b);
}

KERNEL Floats max_floats(Floats a, Floats b)
{
    return pick_floats(floats_less(b, a), a, b);
}

KERNEL Floats clamp_unit(Floats values)
{
    return vminq_f32(pick_floats(vcltzq_f32(values), EACH_FLOAT(0), values), EACH_FLOAT(1));
}

KERNEL Floats whole_part(Floats values)
{
    return vrndq_f32(values);
}

KERNEL Floats multiply_add(Floats a, Floats b, Floats sum)
{
    return vfmaq_f32(sum, a, b);
}

KERNEL Floats floats_of(Vector bytes, int quarter)
{
    return fl_floats_of(bytes, quarter);
}

KERNEL Vector levels_of(const Floats quarters[4])
{
    return fl_levels_of(vcvtq_u32_f32(quarters[0]), vcvtq_u32_f32(quarters[1]),
                        vcvtq_u32_f32(quarters[2]), vcvtq_u32_f32(quarters[3]));
}

#endif
