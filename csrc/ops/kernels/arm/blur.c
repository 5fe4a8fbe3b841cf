#include "ops/kernels/blur_job.h"

#if FL_ARM
#include <arm_neon.h>

#define TARGET
#define VECTOR_SIZE 16
#define BOXES_ON_BYTES
#include "ops/kernels/blur_body.h"

/* The weights are applied in halves, of which the low ones need sums of 32 bits. */
INLINE uint16x8_t weigh_sums(uint16x8_t inner, uint16x8_t outer, uint16x4_t halves)
{
    uint32x4_t left = vmull_lane_u16(vget_low_u16(inner), halves, 0);
    uint32x4_t right = vmull_high_lane_u16(inner, halves, 0);
    left = vmlal_lane_u16(left, vget_low_u16(outer), halves, 2);
    right = vmlal_high_lane_u16(right, outer, halves, 2);
    uint16x8_t carried = vuzp2q_u16(vreinterpretq_u16_u32(left), vreinterpretq_u16_u32(right));
    return vmlaq_lane_u16(vmlaq_lane_u16(carried, inner, halves, 1), outer, halves, 3);
}

INLINE uint8x16_t load_tap(Lines lines, int tap, ptrdiff_t x)
{
    return vld1q_u8((const uint8_t *)line(lines, tap) + x);
}

INLINE void box_lines(Lines lines, int reach, const FlBlur *blur, int axis, int padded,
                      void *restrict out)
{
    uint16x4_t halves =
        vreinterpret_u16_u32((uint32x2_t){blur->inner_weight[axis], blur->outer_weight[axis]});
    for (ptrdiff_t x = 0; x < padded; x += 16) {
        uint8x16_t middle = load_tap(lines, 0, x);
        uint16x8_t left = vmovl_u8(vget_low_u8(middle)), right = vmovl_high_u8(middle);
        for (int k = 1; k < reach; k++) {
            uint8x16_t before = load_tap(lines, -k, x), after = load_tap(lines, k, x);
            left = vaddw_u8(vaddw_u8(left, vget_low_u8(before)), vget_low_u8(after));
            right = vaddw_high_u8(vaddw_high_u8(right, before), after);
        }
        uint8x16_t before = load_tap(lines, -reach, x), after = load_tap(lines, reach, x);
        left = weigh_sums(left, vaddl_u8(vget_low_u8(before), vget_low_u8(after)), halves);
        right = weigh_sums(right, vaddl_high_u8(before, after), halves);
        vst1q_u8((uint8_t *)out + x, vrshrn_high_n_u16(vrshrn_n_u16(left, 8), right, 8));
    }
}

void fl_blur_planes_neon(const FlBlurJob *job)
{
    /* Only the boxes are any faster here, and only those whose sums fit 16 bits. */
    const FlBlur *blur = job->blur;
    FlBlurJob own = *job; /* No store of pixels can alias this copy. */
    if (blur->weights[0] ||
        255 * (2 * (int64_t)fl_max(blur->reach[0], blur->reach[1]) - 1) > 0xffff)
        fl_blur_planes_c(job);
    else
        blur_planes_with(&own, true);
}
#endif
