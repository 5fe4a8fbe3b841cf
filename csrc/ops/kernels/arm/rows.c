#include "ops/kernels/rows_kernels.h"

#if FL_ARM
#include <arm_neon.h>

#define KERNEL static FL_ALWAYS_INLINE
#define UNROLLED _Pragma("GCC unroll 16")

static void reverse(const void *in, int count, int size, void *out)
{
    static const uint8_t orders[2][16] = {{15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0},
                                          {12, 13, 14, 15, 8, 9, 10, 11, 4, 5, 6, 7, 0, 1, 2, 3}};
    uint8x16_t backwards = vld1q_u8(orders[size == 4]);
    uint8_t *next = out;
    for (const uint8_t *end = (const uint8_t *)in + count * size; end > (const uint8_t *)in;) {
        end -= 32;
        uint8x16_t first = vld1q_u8(end), second = vld1q_u8(end + 16);
        vst1q_u8(next, vqtbl1q_u8(second, backwards));
        vst1q_u8(next + 16, vqtbl1q_u8(first, backwards));
        next += 32;
    }
}

/* Values of two bytes become a table of low bytes and one of high bytes. */
static void arrange(const void *values, int size, FlRowTable *table)
{
    if (size != 2) {
        memcpy(table, values, 256 * size);
        return;
    }
    for (int i = 0; i < 256; i += 16) {
        uint8x16x2_t bytes = vld2q_u8((const uint8_t *)values + 2 * i);
        vst1q_u8(table->bytes[0] + i, bytes.val[0]);
        vst1q_u8(table->bytes[1] + i, bytes.val[1]);
    }
}

/* Looks up one byte for each level, in a table that fills half of the registers. With `pairs`, it
 * stores each after a byte from `low`. */
KERNEL void look_up_bytes(const uint8_t *in, ptrdiff_t count, const uint8_t *table, bool pairs,
                          const uint8_t *low, uint8_t *out)
{
    uint8x16x4_t first = vld1q_u8_x4(table), second = vld1q_u8_x4(table + 64);
    uint8x16x4_t third = vld1q_u8_x4(table + 128), fourth = vld1q_u8_x4(table + 192);
    for (ptrdiff_t i = 0; i < count; i += 16) {
        /* Each look-up changes only the lanes whose index lies within its 64 entries. */
        uint8x16_t levels = vld1q_u8(in + i), bytes = vqtbl4q_u8(first, levels);
        bytes = vqtbx4q_u8(bytes, second, veorq_u8(levels, vdupq_n_u8(64)));
        bytes = vqtbx4q_u8(bytes, third, veorq_u8(levels, vdupq_n_u8(128)));
        bytes = vqtbx4q_u8(bytes, fourth, veorq_u8(levels, vdupq_n_u8(192)));
        if (pairs) {
            uint8x16_t before = vld1q_u8(low + i);
            vst1q_u8(out + 2 * i, vzip1q_u8(before, bytes));
            vst1q_u8(out + 2 * i + 16, vzip2q_u8(before, bytes));
        } else {
            vst1q_u8(out + i, bytes);
        }
    }
}

/* The low bytes wait in the second half of `out` until the high ones join them. */
static void look_up_halves(const uint8_t *in, int count, const FlRowTable *table, uint8_t *out)
{
    uint8_t *low = out + (count + 15) / 16 * 16;
    look_up_bytes(in, count, table->bytes[0], false, NULL, low);
    look_up_bytes(in, count, table->bytes[1], true, low, out);
}

/* Four tables of bytes would be slower than these loads, which are stored in pairs. */
static void look_up_words(const uint8_t *in, int count, const uint32_t *words, uint32_t *out)
{
    for (const uint8_t *end = in + count; in < end; in += 16, out += 16) {
        UNROLLED
        for (int i = 0; i < 16; i += 2) {
            uint32_t first = words[in[i]], second = words[in[i + 1]];
            /* The compiler would otherwise gather them into vectors, lane by lane. */
            __asm__("" : "+r"(first), "+r"(second));
            out[i] = first;
            out[i + 1] = second;
        }
    }
}

static void look_up(const uint8_t *in, int count, const FlRowTable *table, int size, void *out)
{
    if (size == 1)
        look_up_bytes(in, count, table->bytes[0], false, NULL, out);
    else if (size == 2)
        look_up_halves(in, count, table, out);
    else
        look_up_words(in, count, table->words, out);
}

KERNEL uint16x8_t to_float16(float32x4_t first, float32x4_t second)
{
    uint16x8_t halves = vreinterpretq_u16_f16(vcvt_high_f16_f32(vcvt_f16_f32(first), second));
    /* The instruction keeps a NaN's payload, which fl_to_float16 drops. Only a NaN is larger. */
    return vbslq_u16(vdupq_n_u16(0x8000), halves,
                     vminq_u16(vandq_u16(halves, vdupq_n_u16(0x7fff)), vdupq_n_u16(0x7e00)));
}

KERNEL uint16x4_t to_bfloat16(float32x4_t values)
{
    uint32x4_t bits = vbslq_u32(vceqq_f32(values, values), vreinterpretq_u32_f32(values),
                                vdupq_n_u32(0x7fc00000));
    /* The test gives -1 where the upper half is odd. */
    return vaddhn_u32(vsubq_u32(bits, vtstq_u32(bits, vdupq_n_u32(0x10000))), vdupq_n_u32(0x7fff));
}

static void narrow(const float *in, int count, FlDType dtype, uint16_t *out)
{
    for (const float *end = in + count; in < end; in += 8, out += 8) {
        float32x4_t first = vld1q_f32(in), second = vld1q_f32(in + 4);
        vst1q_u16(out, dtype == FL_FLOAT16 ? to_float16(first, second)
                                           : vcombine_u16(to_bfloat16(first), to_bfloat16(second)));
    }
}

static void interleave(const void *const in[3], int count, int size, void *out)
{
    fl_interleave(in, count, size, out);
}

const FlRowKernels fl_row_kernels_neon = {reverse,    arrange, look_up, narrow,
                                          interleave, NULL,    NULL};
#endif
