#include "codec/jpeg/arm/kernels.h"

#if FL_ARM
#include <arm_neon.h>

#define KERNEL static FL_ALWAYS_INLINE

/* Blends eight samples of the two rows. The scale leaves each result in its sum's upper byte. */
KERNEL uint16x8_t blend_rows(uint8x8_t near, uint8x8_t far)
{
    return vmlal_u8(vshll_n_u8(far, 4), near, vdup_n_u8(3 << 4));
}

KERNEL uint16x8_t blend_upper_halves(uint8x16_t near, uint8x16_t far)
{
    return vmlal_high_u8(vshll_high_n_u8(far, 4), near, vdupq_n_u8(3 << 4));
}

void fl_jpeg_upsample_neon(const FlJpegUpsampling *shared, uint8_t *out)
{
    FlJpegUpsampling rows = *shared;
    uint16x8_t even_bias = vdupq_n_u16((uint16_t)(rows.even_bias << 4));
    uint16x8_t odd_bias = vdupq_n_u16((uint16_t)(rows.odd_bias << 4));
    /* The three vectors start at the left neighbour of the first sample. */
    uint16x8_t first = blend_rows(vld1_u8(rows.near - 1), vld1_u8(rows.far - 1));
    for (ptrdiff_t i = 0; i < rows.count; i += 16, out += 32) {
        uint8x16_t near = vld1q_u8(rows.near + i + 7), far = vld1q_u8(rows.far + i + 7);
        uint16x8_t second = blend_rows(vget_low_u8(near), vget_low_u8(far));
        uint16x8_t third = blend_upper_halves(near, far);
        uint16x8_t lower = vextq_u16(first, second, 1), upper = vextq_u16(second, third, 1);
        uint8x16x2_t levels;
        levels.val[0] = vaddhn_high_u16(vaddhn_u16(vmlaq_n_u16(first, lower, 3), even_bias),
                                        vmlaq_n_u16(second, upper, 3), even_bias);
        lower = vmlaq_n_u16(vextq_u16(first, second, 2), lower, 3);
        upper = vmlaq_n_u16(vextq_u16(second, third, 2), upper, 3);
        levels.val[1] = vaddhn_high_u16(vaddhn_u16(lower, odd_bias), upper, odd_bias);
        vst2q_u8(out, levels);
        first = third;
    }
}

/* With doubled chroma, a rounding multiplication by these gives libjpeg's result for every value.
 */
enum { RED_FACTOR = (FL_JPEG_CR_TO_RED + 3) / 4, BLUE_FACTOR = (FL_JPEG_CB_TO_BLUE + 3) / 4 };

/* Gives what doubled, centred chroma adds to luma. */
KERNEL void color_offsets(int16x8_t cb, int16x8_t cr, uint16x8_t rgb[3])
{
    enum { CB_FACTOR = FL_JPEG_CB_TO_GREEN / 2, CR_FACTOR = FL_JPEG_CR_TO_GREEN / 2 };
    int32x4_t lower =
        vmlal_n_s16(vmull_n_s16(vget_low_s16(cb), CB_FACTOR), vget_low_s16(cr), CR_FACTOR);
    int32x4_t upper = vmlal_high_n_s16(vmull_high_n_s16(cb, CB_FACTOR), cr, CR_FACTOR);
    rgb[0] = vreinterpretq_u16_s16(vqrdmulhq_n_s16(cr, RED_FACTOR));
    rgb[1] = vreinterpretq_u16_s16(vrshrn_high_n_s32(vrshrn_n_s32(lower, 16), upper, 16));
    rgb[2] = vreinterpretq_u16_s16(vqrdmulhq_n_s16(cb, BLUE_FACTOR));
}

KERNEL int8x16_t load_centred(const uint8_t *chroma)
{
    return vreinterpretq_s8_u8(veorq_u8(vld1q_u8(chroma), vdupq_n_u8(128)));
}

void fl_jpeg_to_rgb_neon(const uint8_t *const ycbcr[3], uint8_t *const rgb[3], int count)
{
    const uint8_t *in[3] = {ycbcr[0], ycbcr[1], ycbcr[2]};
    uint8_t *out[3] = {rgb[0], rgb[1], rgb[2]};
    for (ptrdiff_t x = 0; x < count; x += 16) {
        uint8x16_t luma = vld1q_u8(in[0] + x);
        int8x16_t cb = load_centred(in[1] + x), cr = load_centred(in[2] + x);
        uint16x8_t lower[3], upper[3];
        color_offsets(vshll_n_s8(vget_low_s8(cb), 1), vshll_n_s8(vget_low_s8(cr), 1), lower);
        color_offsets(vshll_high_n_s8(cb, 1), vshll_high_n_s8(cr, 1), upper);
#pragma GCC unroll 3
        for (int c = 0; c < 3; c++) {
            int16x8_t left = vreinterpretq_s16_u16(vaddw_u8(lower[c], vget_low_u8(luma)));
            int16x8_t right = vreinterpretq_s16_u16(vaddw_high_u8(upper[c], luma));
            vst1q_u8(out[c] + x, vqmovun_high_s16(vqmovun_s16(left), right));
        }
    }
}
#endif
