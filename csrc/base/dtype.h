/* Defines the types in which values leave a pipeline. */
#ifndef FL_BASE_DTYPE_H
#define FL_BASE_DTYPE_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* The order is shared with fastloader/_base/dtypes.py. */
typedef enum FlDType { FL_UINT8, FL_FLOAT32, FL_FLOAT16, FL_BFLOAT16, FL_DTYPES } FlDType;

/* torchvision multiplies by this to turn floats from 0 to 1 into uint8 values. */
static const float FL_UNIT_TO_LEVEL = (float)(256 - 1e-3);

static inline size_t fl_dtype_size(FlDType dtype)
{
    return dtype == FL_UINT8 ? 1 : dtype == FL_FLOAT32 ? 4 : 2;
}

static inline uint32_t fl_float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float fl_float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Narrowing rounds to the nearest value, ties to even, as torch does. */
static inline uint16_t fl_to_bfloat16(float value)
{
    uint32_t bits = fl_float_bits(value);
    if ((bits & 0x7fffffff) > 0x7f800000)
        return 0x7fc0;
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static inline float fl_from_bfloat16(uint16_t bits)
{
    return fl_float_from_bits((uint32_t)bits << 16);
}

static inline uint16_t fl_to_float16(float value)
{
    uint32_t bits = fl_float_bits(value), magnitude = bits & 0x7fffffff;
    uint32_t sign = bits >> 16 & 0x8000;
    if (magnitude >= 0x47800000) /* It is 65536 or more. */
        return (uint16_t)(sign | (magnitude > 0x7f800000 ? 0x7e00 : 0x7c00));
    if (magnitude < 0x38800000) /* Subnormal: adding one half rounds to units of 2^-24. */
        return (uint16_t)(sign | (fl_float_bits(fl_float_from_bits(magnitude) + 0.5f) & 0x7ff));
    return (uint16_t)(sign | (magnitude - 0x38000000 + 0xfff + (magnitude >> 13 & 1)) >> 13);
}

static inline float fl_from_float16(uint16_t bits)
{
    uint32_t sign = (uint32_t)(bits & 0x8000) << 16, magnitude = bits & 0x7fff;
    if (magnitude >= 0x7c00)
        return fl_float_from_bits(sign | 0x7f800000 | magnitude << 13);
    if (magnitude < 0x400)
        return fl_float_from_bits(sign | fl_float_bits((float)magnitude * 0x1p-24f));
    return fl_float_from_bits(sign | ((magnitude << 13) + 0x38000000));
}

/* Returns the nearest value that the floating-point `dtype` can hold. */
static inline float fl_round_to(FlDType dtype, float value)
{
    if (dtype == FL_FLOAT16)
        return fl_from_float16(fl_to_float16(value));
    return dtype == FL_BFLOAT16 ? fl_from_bfloat16(fl_to_bfloat16(value)) : value;
}

#endif
