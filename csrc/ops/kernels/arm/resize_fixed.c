/* Implements the passes with fixed-point weights.
 *
 * A weight is split into two signed halves. The low halves are summed in 32 bits and the high ones
 * in 16. Only the top halves of the low sums are carried into the high sum, which loses only bits
 * that the final rounding would drop. */
#include "ops/kernels/resize_passes.h"

#if FL_ARM
#include <arm_neon.h>

#include "base/numeric.h"

#define KERNEL static FL_ALWAYS_INLINE
#define UNROLLED _Pragma("GCC unroll 8")

enum {
    GROUP = 8,   /* A group has this many outputs. */
    HELD = 6,    /* The weights of this many taps stay in registers. */
    WINDOW = 32, /* One table look-up reaches this many inputs. */
    BAND = 32,   /* One group's weights serve this many rows before the next group's are loaded. */
};

/* Holds one tap of a group. */
typedef struct Weights {
    int16x8_t low, high;
} Weights;

/* Holds a group's sums over the taps after the held ones. */
typedef struct Sums {
    int32x4_t low[2];
    int16x8_t high;
} Sums;

KERNEL void add_tap(Sums *sums, int16x8_t inputs, Weights weights)
{
    sums->low[0] = vmlal_s16(sums->low[0], vget_low_s16(inputs), vget_low_s16(weights.low));
    sums->low[1] = vmlal_high_s16(sums->low[1], inputs, weights.low);
    sums->high = vmlaq_s16(sums->high, inputs, weights.high);
}

/* Returns a group's sums in units of 2^16. `rest` counts only if there are more taps than held. */
KERNEL int16x8_t weigh(int taps, const int16x8_t *inputs, const Weights *weights, Sums rest)
{
    const int held = fl_min(taps, HELD);
    if (taps <= HELD) {
        rest.low[0] = vmull_s16(vget_low_s16(inputs[0]), vget_low_s16(weights[0].low));
        rest.low[1] = vmull_high_s16(inputs[0], weights[0].low);
    }
    UNROLLED
    for (int t = taps <= HELD; t < held; t++)
        add_tap(&rest, inputs[t], (Weights){.low = weights[t].low});
    int16x8_t sums =
        vuzp2q_s16(vreinterpretq_s16_s32(rest.low[0]), vreinterpretq_s16_s32(rest.low[1]));
    UNROLLED
    for (int t = 0; t < held; t++)
        sums = vmlaq_s16(sums, inputs[t], weights[t].high);
    return taps <= HELD ? sums : vaddq_s16(sums, rest.high);
}

KERNEL uint8x8_t to_levels(int16x8_t sums)
{
    return vqrshrun_n_s16(sums, FL_WEIGHT_BITS - 16);
}

/* Runs `call` with TAPS a constant, which is HELD + 1 for any larger count. */
#define WITH_TAPS(count, call) FL_WITH_TAPS(count, HELD + 1, call)

/* A group's taps follow each other. Outputs beyond the last get whatever follows, or slack. */
static const Weights *pack_weights(const FlTaps *taps, FlArena *arena)
{
    size_t count = taps->count;
    Weights *packed = fl_arena_alloc(arena, sizeof *packed * taps->taps * (count / GROUP + 1));
    Weights *next = packed;
    for (size_t x = 0; packed && x < count; x += GROUP) {
        for (int t = 0; t < taps->taps; t++) {
            int16x8x2_t halves = vld2q_s16((const int16_t *)(taps->fixed + t * count + x));
            /* A low half that counts as negative owes one to the high half. */
            *next++ =
                (Weights){halves.val[0], vsubq_s16(halves.val[1], vshrq_n_s16(halves.val[0], 15))};
        }
    }
    return packed;
}

/* The vertical pass takes sixteen columns at a time. */

KERNEL Weights weights_of_output(const Weights *tap, unsigned output)
{
    return (Weights){vld1q_dup_s16((const int16_t *)&tap->low + output % GROUP),
                     vld1q_dup_s16((const int16_t *)&tap->high + output % GROUP)};
}

KERNEL int16x8_t widen(uint8x16_t bytes, int half)
{
    return vreinterpretq_s16_u16(half ? vmovl_high_u8(bytes) : vmovl_u8(vget_low_u8(bytes)));
}

KERNEL void down_row(int taps, int all_taps, const Weights *packed, int first, int y,
                     const FlImage *source, const FlImage *result)
{
    const int held = fl_min(taps, HELD);
    ptrdiff_t stride = source->stride, width = result->width;
    Weights weights[HELD];
    UNROLLED
    for (int t = 0; t < held; t++)
        weights[t] = weights_of_output(packed + t, y);
    for (int c = 0; c < source->channels; c++) {
        const uint8_t *in = fl_image_row(source, c, first);
        uint8_t *out = fl_image_row(result, c, y);
        for (ptrdiff_t x = 0; x < width; x += 16) {
            Sums rest[2] = {0};
            for (int t = HELD; taps > HELD && t < all_taps; t++) {
                uint8x16_t bytes = vld1q_u8(in + t * stride + x);
                add_tap(&rest[0], widen(bytes, 0), weights_of_output(packed + t, y));
                add_tap(&rest[1], widen(bytes, 1), weights_of_output(packed + t, y));
            }
            int16x8_t inputs[2][HELD];
            UNROLLED
            for (int t = 0; t < held; t++) {
                uint8x16_t bytes = vld1q_u8(in + t * stride + x);
                inputs[0][t] = widen(bytes, 0);
                inputs[1][t] = widen(bytes, 1);
            }
            vst1q_u8(out + x, vcombine_u8(to_levels(weigh(taps, inputs[0], weights, rest[0])),
                                          to_levels(weigh(taps, inputs[1], weights, rest[1]))));
        }
    }
}

/* Two weights that add up to one need a single product, of the difference and the second weight. */
KERNEL void between_rows(int32_t weight, int first, int y, const FlImage *source,
                         const FlImage *result)
{
    int16x8_t low = vdupq_n_s16(weight & 0x7fff), high = vdupq_n_s16(weight >> 15);
    ptrdiff_t stride = source->stride, width = result->width;
    for (int c = 0; c < source->channels; c++) {
        const uint8_t *in = fl_image_row(source, c, first);
        uint8_t *out = fl_image_row(result, c, y);
        for (ptrdiff_t x = 0; x < width; x += 16) {
            uint8x16_t from = vld1q_u8(in + x), to = vld1q_u8(in + stride + x);
            int16x8_t left = vreinterpretq_s16_u16(vsubl_u8(vget_low_u8(to), vget_low_u8(from)));
            int16x8_t right = vreinterpretq_s16_u16(vsubl_high_u8(to, from));
            left = vmlaq_s16(vqdmulhq_s16(left, low), left, high);
            right = vmlaq_s16(vqdmulhq_s16(right, low), right, high);
            int8x16_t steps = vrshrn_high_n_s16(vrshrn_n_s16(left, FL_WEIGHT_BITS - 15), right,
                                                FL_WEIGHT_BITS - 15);
            vst1q_u8(out + x, vaddq_u8(from, vreinterpretq_u8_s8(steps)));
        }
    }
}

static void down(const FlTaps *taps, const void *packed, const FlImage *source,
                 const FlImage *result)
{
    const FlImage in = *source, out = *result;
    const int32_t one = 1 << FL_WEIGHT_BITS;
    size_t count = taps->count;
    for (int y = 0; y < taps->count; y++) {
        const int32_t *own = taps->fixed + y;
        /* Between whole ratios, some outputs have a tap fewer. */
        int used = fl_max(taps->taps - (own[(taps->taps - 1) * count] == 0), 1);
        const Weights *weights = (const Weights *)packed + (size_t)(y / GROUP) * taps->taps;
        if (used == 2 && own[0] >= 0 && own[count] >= 0 && own[0] + own[count] == one)
            between_rows(own[count], taps->first[y], y, &in, &out);
        else
            WITH_TAPS(used, down_row(TAPS, used, weights, taps->first[y], y, &in, &out))
    }
}

bool fl_resize_down_neon(const FlTaps *taps, const FlImage *source, const FlImage *result,
                         FlArena *arena)
{
    const Weights *packed = pack_weights(taps, arena);
    if (packed)
        down(taps, packed, source, result);
    return packed != NULL;
}

/* The horizontal pass takes a group of columns at a time, from one window of each row. */

static bool fits_windows(const FlTaps *taps)
{
    int last_place = WINDOW - fl_min(taps->taps, HELD);
    for (int x = 0; x < taps->count; x += GROUP)
        if (taps->first[fl_min(x + GROUP, taps->count) - 1] - taps->first[x] > last_place)
            return false;
    return true;
}

/* Returns the indices that pick and widen each output's first tap. An index beyond the window, as
 * in each upper byte, gives zero. */
KERNEL uint16x8_t places_of(const int *first)
{
    uint16x8_t inputs = vld2q_u16((const uint16_t *)first).val[0];
    return vaddq_u16(inputs, vdupq_n_u16(0x8000 - first[0]));
}

KERNEL int16x8_t pick(uint8x16x2_t window, uint16x8_t places)
{
    return vreinterpretq_s16_u8(vqtbl2q_u8(window, vreinterpretq_u8_u16(places)));
}

KERNEL void across_group(int taps, int all_taps, const Weights *packed, const int *first,
                         const uint8_t *in, ptrdiff_t in_stride, uint8_t *out, ptrdiff_t out_stride,
                         int rows)
{
    const int held = fl_min(taps, HELD);
    Weights weights[HELD];
    uint16x8_t places[HELD];
    UNROLLED
    for (int t = 0; t < held; t++) {
        weights[t] = packed[t];
        places[t] = vaddq_u16(places_of(first), vdupq_n_u16(t));
    }
    in += first[0];
#pragma GCC unroll 4
    for (; rows > 0; rows--, in += in_stride, out += out_stride) {
        Sums rest = {0};
        for (int t = HELD; taps > HELD && t < all_taps; t++)
            add_tap(&rest, pick(vld1q_u8_x2(in + t), places[0]), packed[t]);
        uint8x16x2_t window = vld1q_u8_x2(in);
        int16x8_t inputs[HELD];
        UNROLLED
        for (int t = 0; t < held; t++)
            inputs[t] = pick(window, places[t]);
        vst1_u8(out, to_levels(weigh(taps, inputs, weights, rest)));
    }
}

KERNEL void across(int taps, FlTaps all, const Weights *packed, FlImage source, FlImage result)
{
    for (int c = 0; c < source.channels; c++)
        for (int y = 0; y < source.height; y += BAND)
            for (size_t x = 0; x < (size_t)all.count; x += GROUP)
                across_group(taps, all.taps, packed + x / GROUP * all.taps, all.first + x,
                             fl_image_row(&source, c, y), source.stride,
                             fl_image_row(&result, c, y) + x, result.stride,
                             fl_min(BAND, source.height - y));
}

bool fl_resize_across_neon(const FlTaps *taps, const FlImage *source, const FlImage *result,
                           FlArena *arena)
{
    const Weights *packed = pack_weights(taps, arena);
    if (!packed)
        return false;
    if (!fits_windows(taps))
        return fl_resize_transposed(down, taps, packed, source, result, arena);
    WITH_TAPS(taps->taps, across(TAPS, *taps, packed, *source, *result))
    return true;
}
#endif
