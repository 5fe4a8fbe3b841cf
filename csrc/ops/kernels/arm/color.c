/* Completes the colour kernels, with their arithmetic on widened levels. */
#include "ops/kernels/color_rows.h"

#if FL_ARM
#include "ops/kernels/arm/color_vectors.h"

#include "ops/kernels/color_body.h"

/* These widen the lower or the upper half of their bytes. */

KERNEL uint8x8_t half_of(Vector bytes, int half)
{
    return half ? vget_high_u8(bytes) : vget_low_u8(bytes);
}

KERNEL uint16x8_t product(Vector a, Vector b, int half)
{
    return half ? vmull_high_u8(a, b) : vmull_u8(vget_low_u8(a), vget_low_u8(b));
}

KERNEL uint16x8_t add_product(uint16x8_t sums, Vector a, Vector b, int half)
{
    return half ? vmlal_high_u8(sums, a, b) : vmlal_u8(sums, vget_low_u8(a), vget_low_u8(b));
}

KERNEL Vector low_bytes(const uint16x8_t halves[2])
{
    return vuzp1q_u8(vreinterpretq_u8_u16(halves[0]), vreinterpretq_u8_u16(halves[1]));
}

/* The weights are applied a byte at a time, and neither sum overflows. */
KERNEL Vector grey_like_pillow(Vector r, Vector g, Vector b)
{
    uint16x8_t sums[2];
    UNROLLED
    for (int half = 0; half < 2; half++) {
        uint16x8_t low = product(r, EACH_BYTE(FL_GREY_RED), half);
        low = add_product(low, g, EACH_BYTE(FL_GREY_GREEN), half);
        low = add_product(low, b, EACH_BYTE(FL_GREY_BLUE), half);
        uint16x8_t high = add_product(vshrq_n_u16(low, 8), r, EACH_BYTE(FL_GREY_RED >> 8), half);
        high = add_product(high, g, EACH_BYTE(FL_GREY_GREEN >> 8), half);
        sums[half] = add_product(high, b, EACH_BYTE(FL_GREY_BLUE >> 8), half);
    }
    return vrshrn_high_n_u16(vrshrn_n_u16(sums[0], 8), sums[1], 8);
}

KERNEL void blend_fixed(const uint8_t *in, const uint8_t *others, int count, int fixed,
                        uint8_t *out)
{
    /* The lower half counts as signed. */
    int16x8_t whole = vdupq_n_s16((fixed + 0x8000) >> 16), fraction = vdupq_n_s16((int16_t)fixed);
    for (ptrdiff_t i = 0; i < count; i += BYTES) {
        Vector value = load(in + i), other = load(others + i);
        int16x8_t results[2];
        UNROLLED
        for (int half = 0; half < 2; half++) {
            uint8x8_t from = half_of(other, half);
            int16x8_t difference = vreinterpretq_s16_u16(vsubl_u8(half_of(value, half), from));
            int16x8_t most = vmlaq_s16(vreinterpretq_s16_u16(vmovl_u8(from)), difference, whole);
            results[half] = vsraq_n_s16(most, vqdmulhq_s16(difference, fraction), 1);
        }
        store(out + i, vqmovun_high_s16(vqmovun_s16(results[0]), results[1]));
    }
}

KERNEL uint16x8_t column_sums(const uint8_t *in, ptrdiff_t stride, int half)
{
    uint16x8_t outer = vaddl_u8(half_of(load(in - stride), half), half_of(load(in + stride), half));
    return vaddw_u8(outer, half_of(load(in), half));
}

/* Each column is summed once, and serves three results. */
static void smooth(const uint8_t *in, ptrdiff_t stride, int count, uint8_t *out)
{
    uint16x8_t columns = column_sums(in - 1, stride, 0);
    for (ptrdiff_t i = 0; i < count; i += BYTES) {
        int16x8_t eighths[2];
        UNROLLED
        for (int half = 0; half < 2; half++) {
            uint16x8_t next = column_sums(in + i + BYTES / 2 - 1, stride, half);
            uint16x8_t sums = columns + vextq_u16(columns, next, 1) + vextq_u16(columns, next, 2);
            sums = add_product(sums, load(in + i), EACH_BYTE(4), half);
            eighths[half] = vqdmulhq_n_s16(vreinterpretq_s16_u16(sums), (8 << 15) / 13 + 1);
            columns = next;
        }
        store(out + i, vcombine_u8(vqrshrun_n_s16(eighths[0], 3), vqrshrun_n_s16(eighths[1], 3)));
    }
}

static uint32_t sum(const uint8_t *in, int count)
{
    uint32x4_t sums = {0};
    for (; count > BYTES; count -= BYTES, in += BYTES)
        sums = vpadalq_u16(sums, vpaddlq_u8(load(in)));
    return vaddvq_u32(vpadalq_u16(sums, vpaddlq_u8(load(in) & first_bytes(count))));
}

/* No quotient of such small numbers rounds up to a whole one. With a divisor of zero the quotient
 * is rubbish, and the remainder is the dividend. */
KERNEL uint16x8_t divide(uint16x8_t dividend, uint16x8_t divisor, uint16x8_t *remainder)
{
    Floats low = vcvtq_f32_u32(vmovl_u16(vget_low_u16(dividend))) /
                 vcvtq_f32_u32(vmovl_u16(vget_low_u16(divisor)));
    Floats high = vcvtq_f32_u32(vmovl_high_u16(dividend)) / vcvtq_f32_u32(vmovl_high_u16(divisor));
    uint16x8_t quotient = vuzp1q_u16(vreinterpretq_u16_u32(vcvtq_u32_f32(low)),
                                     vreinterpretq_u16_u32(vcvtq_u32_f32(high)));
    *remainder = vmlsq_u16(dividend, quotient, divisor);
    return quotient;
}

KERNEL Vector falls_short(Vector hue)
{
    Vector places = vbslq_u8(EACH_BYTE(15), hue, vshrq_n_u8(hue, 3));
    Vector answers = vqtbl2q_u8(vld1q_u8_x2((const uint8_t *)FALLS_SHORT), places);
    Vector bits = vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201));
    return vminq_u8(answers & vqtbl1q_u8(bits, vshrq_n_u8(hue, 4)), EACH_BYTE(1));
}

KERNEL Vector hue_around_green(Vector next, Vector previous, Vector spread, ByteMask *whole)
{
    uint16x8_t quotients[2], remainders[2];
    UNROLLED
    for (int half = 0; half < 2; half++) {
        uint16x8_t lead = vsubl_u8(half_of(next, half), half_of(previous, half));
        uint16x8_t dividend = add_product(vmulq_n_u16(lead, 85), spread, EACH_BYTE(170), half);
        quotients[half] = divide(dividend, vshll_n_u8(half_of(spread, half), 1), &remainders[half]);
    }
    *whole = vceqzq_u8(vqmovn_high_u16(vqmovn_u16(remainders[0]), remainders[1]));
    return low_bytes(quotients);
}

KERNEL Vector middle_drop(Vector most, Vector spread, Vector shares, Vector *lost)
{
    uint16x8_t remainders[2];
    UNROLLED
    for (int half = 0; half < 2; half++)
        divide(product(spread, EACH_BYTE(255), half), vmovl_u8(half_of(most, half)),
               &remainders[half]);
    *lost = low_bytes(remainders);
    int16x8_t drops[2]; /* They count 64ths. */
    UNROLLED
    for (int half = 0; half < 2; half++) {
        /* Rounds, and keeps the sum positive by making the result one too large. With one more
         * added, two shifts divide by 255. */
        uint16x8_t fine = vmlsl_u8(vdupq_n_u16(255 * 85 + 255 * 85 / 2 + 1), half_of(*lost, half),
                                   half_of(shares, half));
        uint16x8_t sum = vsraq_n_u16(product(spread, shares, half), vsraq_n_u16(fine, fine, 8), 8);
        drops[half] = vqdmulhq_n_s16(vreinterpretq_s16_u16(sum), (64 << 15) / 85 + 1);
    }
    int8x16_t levels = vshrn_high_n_s16(vshrn_n_s16(drops[0], 6), drops[1], 6);
    return vsubq_u8(vreinterpretq_u8_s8(levels), EACH_BYTE(1));
}
#endif
