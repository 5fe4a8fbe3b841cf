#include "base/hash_kernels.h"

#if FL_ARM
#include <arm_neon.h>

enum { HALF_WORDS = FL_HASH_STRIPE_WORDS / 2, LAST = FL_HASH_PASSES - 1 };

/* Takes one half of each stripe. A pass's keys serve the pass before it in the next stripe, so they
 * stay in registers. */
static FL_ALWAYS_INLINE void hash_halves(uint64x2_t lanes[FL_HASH_PASSES], const uint8_t *data,
                                         size_t stripes, const uint32_t *key)
{
    uint32x4x2_t keys[FL_HASH_PASSES];
#pragma GCC unroll 4
    for (int pass = 0; pass < LAST; pass++, key += FL_HASH_STRIPE_WORDS)
        keys[pass] = vld2q_u32(key);
    for (;;) {
#pragma GCC unroll 4
        for (int turn = 0; turn < FL_HASH_PASSES; turn++) {
            if (stripes-- == 0)
                return;
            /* The data may be unaligned, so it is loaded as bytes. */
            uint32x4_t low = vreinterpretq_u32_u8(vld1q_u8(data));
            uint32x4_t high = vreinterpretq_u32_u8(vld1q_u8(data + 16));
            uint32x4_t even = vuzp1q_u32(low, high), odd = vuzp2q_u32(low, high);
            keys[(turn + LAST) % FL_HASH_PASSES] = vld2q_u32(key);
#pragma GCC unroll 4
            for (int pass = 0; pass < FL_HASH_PASSES; pass++) {
                uint32x4x2_t own = keys[(turn + pass) % FL_HASH_PASSES];
                uint32x4_t first = vaddq_u32(even, own.val[0]), second = vaddq_u32(odd, own.val[1]);
                lanes[pass] = vmlal_u32(lanes[pass], vget_low_u32(first), vget_low_u32(second));
                lanes[pass] = vmlal_high_u32(lanes[pass], first, second);
            }
            data += FL_HASH_STRIPE;
            key += FL_HASH_STRIPE_WORDS;
        }
    }
}

void fl_hash_stripes_neon(uint64_t sums[FL_HASH_PASSES], const uint8_t *data, size_t stripes,
                          const uint32_t *key)
{
    for (int word = 0; word < FL_HASH_STRIPE_WORDS && stripes; word += HALF_WORDS) {
        uint64x2_t lanes[FL_HASH_PASSES] = {vdupq_n_u64(0), vdupq_n_u64(0), vdupq_n_u64(0),
                                            vdupq_n_u64(0)};
        hash_halves(lanes, data + 4 * word, stripes, key + word);
#pragma GCC unroll 4
        for (int pass = 0; pass < FL_HASH_PASSES; pass++)
            sums[pass] += vaddvq_u64(lanes[pass]);
    }
}
#endif
