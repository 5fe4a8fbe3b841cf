#include "codec/png/unfilter.h"

#include "base/cpu.h"

#if FL_ARM
#include <arm_neon.h>

#define KERNEL static FL_ALWAYS_INLINE
typedef uint8x16_t Vector;

KERNEL Vector interleave(Vector a, Vector b, int bytes, int high)
{
    if (bytes == 1)
        return high ? vzip2q_u8(a, b) : vzip1q_u8(a, b);
    if (bytes == 2)
        return (Vector)(high ? vzip2q_u16((uint16x8_t)a, (uint16x8_t)b)
                             : vzip1q_u16((uint16x8_t)a, (uint16x8_t)b));
    if (bytes == 4)
        return (Vector)(high ? vzip2q_u32((uint32x4_t)a, (uint32x4_t)b)
                             : vzip1q_u32((uint32x4_t)a, (uint32x4_t)b));
    return (Vector)(high ? vzip2q_u64((uint64x2_t)a, (uint64x2_t)b)
                         : vzip1q_u64((uint64x2_t)a, (uint64x2_t)b));
}

#define load_vector vld1q_u8
#define store_vector vst1q_u8
#define add_bytes vaddq_u8
#define subtract_or_zero vqsubq_u8
#define smaller vminq_u8
#define larger vmaxq_u8
#define mean_rounded_down vhaddq_u8
#define is_at_most vcleq_u8
#define is_equal(bytes, value) vceqq_u8(bytes, vdupq_n_u8(value))
#define choose vbslq_u8
#define shift_in_last(lanes, before) vextq_u8(before, lanes, 15)

#include "codec/png/unfilter_body.h"

void fl_png_unfilter_neon(const FlPngGroup *group)
{
    unfilter_group(group);
}
#endif
