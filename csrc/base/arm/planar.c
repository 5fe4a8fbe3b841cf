#include "base/arm/planar.h"

#if FL_ARM
#include <arm_neon.h>
#include <stddef.h>

static FL_ALWAYS_INLINE void split_step(uint8_t *const rows[3], const uint8_t *pixels, ptrdiff_t x,
                                        int pixel_size)
{
    if (pixel_size == 3) {
        uint8x16x3_t planes = vld3q_u8(pixels + 3 * x);
        for (int c = 0; c < 3; c++)
            vst1q_u8(rows[c] + x, planes.val[c]);
    } else {
        uint8x16x4_t planes = vld4q_u8(pixels + 4 * x);
        for (int c = 0; c < 3; c++)
            vst1q_u8(rows[c] + x, planes.val[c]);
    }
}

void fl_split_neon(uint8_t *const rows[3], const uint8_t *pixels, int width, int pixel_size)
{
    /* The last step ends with the pixels, so that nothing beyond is read. */
    uint8_t *const own[3] = {rows[0], rows[1], rows[2]};
    ptrdiff_t last = width - FL_SPLIT_NEON_STEP;
    for (ptrdiff_t x = 0; x < last; x += FL_SPLIT_NEON_STEP)
        split_step(own, pixels, x, pixel_size);
    split_step(own, pixels, last, pixel_size);
}
#endif
