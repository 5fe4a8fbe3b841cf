#include "ops/kernels/rows_kernels.h"

static void reverse(const void *in, int count, int size, void *out)
{
    if (size == 1)
        for (int i = 0; i < count; i++)
            ((uint8_t *)out)[i] = ((const uint8_t *)in)[count - 1 - i];
    else
        for (int i = 0; i < count; i++)
            memcpy((uint8_t *)out + 4 * i, (const uint8_t *)in + 4 * (count - 1 - i), 4);
}

static void arrange(const void *values, int size, FlRowTable *table)
{
    memcpy(table, values, 256 * size);
}

static FL_ALWAYS_INLINE void look_up_sized(const uint8_t *in, int count, const uint8_t *values,
                                           int size, uint8_t *out)
{
#pragma GCC unroll 4
    for (int i = 0; i < count; i++)
        memcpy(out + i * size, values + in[i] * size, size);
}

static void look_up(const uint8_t *in, int count, const FlRowTable *table, int size, void *out)
{
    if (size == 1)
        look_up_sized(in, count, (const uint8_t *)table, 1, out);
    else if (size == 2)
        look_up_sized(in, count, (const uint8_t *)table, 2, out);
    else
        look_up_sized(in, count, (const uint8_t *)table, 4, out);
}

static void narrow(const float *in, int count, FlDType dtype, uint16_t *out)
{
    for (int i = 0; i < count; i++)
        out[i] = dtype == FL_FLOAT16 ? fl_to_float16(in[i]) : fl_to_bfloat16(in[i]);
}

static void interleave(const void *const in[3], int count, int size, void *out)
{
    fl_interleave(in, count, size, out);
}

const FlRowKernels *fl_row_kernels(void)
{
    static const FlRowKernels plain = {reverse, arrange, look_up, narrow, interleave, NULL, NULL};
    static const FlRowKernels *const kernels[FL_CPU_LEVELS] = {
        &plain,
#if FL_X86
        &fl_row_kernels_avx2,
        &fl_row_kernels_avx512,
#elif FL_ARM
        &fl_row_kernels_neon,
#endif
    };
    return kernels[fl_cpu_level()];
}
