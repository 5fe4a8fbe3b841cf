/* Shifts hues, at both vector levels. */
#ifndef FL_OPS_KERNELS_X86_COLOR_HUE_H
#define FL_OPS_KERNELS_X86_COLOR_HUE_H

#include "ops/kernels/x86/color_vectors.h"

/* Divides unsigned words, for quotients and divisors up to 510. A rounded estimate is right or one
 * too large. With a divisor of zero the quotient is rubbish, and the remainder is the dividend. */
KERNEL Vector divide(Vector dividend, Vector divisor, Vector *remainder)
{
    Vector zero = {0}, estimates[2];
    UNROLLED
    for (int half = 0; half < 2; half++)
        estimates[half] = V(cvtps_epi32)(
            V(cvtepi32_ps)(interleaved_words(dividend, zero, half)) *
            rough_reciprocal(V(cvtepi32_ps)(interleaved_words(divisor, zero, half))));
    Vector quotient = V(packs_epi32)(estimates[0], estimates[1]);
    Vector rest = V(sub_epi16)(dividend, V(mullo_epi16)(quotient, divisor));
    *remainder = V(min_epu16)(rest, V(add_epi16)(rest, divisor));
    return V(add_epi16)(quotient, V(srai_epi16)(rest, 15));
}

/* Where the exact hue is a whole number, Pillow's floats can end just below it. Whether they do
 * depends on that number alone; these are the 256 answers, as bit (hue / 16 % 8) of byte (hue % 16)
 * of half (hue / 128). The harness compares every colour with plain C, which has those floats. */
KERNEL Vector falls_short(Vector hue)
{
    static const uint8_t halves[2][16] = {
        {0x42, 3, 3, 3, 0x43, 3, 3, 3, 0x63, 3, 3, 3, 0x23, 3, 3, 3},
        {8, 0x3f, 0, 3, 0, 0x1f, 0, 1, 8, 0x1f, 0, 1, 0, 0x1f, 0, 1},
    };
    Vector lower = REPEAT_LANE(_mm_loadu_si128((const __m128i *)halves[0]));
    Vector upper = REPEAT_LANE(_mm_loadu_si128((const __m128i *)halves[1]));
    Vector bits = REPEAT_LANE(_mm_set1_epi64x((long long)0x8040201008040201));
    Vector answers = V(shuffle_epi8)(lower, hue) | V(shuffle_epi8)(upper, hue ^ EACH_BYTE(128));
    Vector bit = V(shuffle_epi8)(bits, V(srli_epi16)(hue, 4) & EACH_BYTE(7));
    return V(min_epu8)(answers & bit, EACH_BYTE(1));
}

KERNEL Vector pillow_hue(Vector r, Vector g, Vector b, Vector most, Vector spread)
{
    ByteMask red = bytes_equal(r, most), green = bytes_equal(g, most);
    Vector next = pick_bytes(red, g, pick_bytes(green, b, r));
    Vector previous = pick_bytes(red, b, pick_bytes(green, r, g));

    /* This is the hue as if green were the largest: 85 + 42.5 * (next - previous) / spread. */
    Vector quotients[2], remainders[2];
    UNROLLED
    for (int half = 0; half < 2; half++) {
        Vector twice = V(slli_epi16)(words_of(spread, half), 1);
        Vector lead =
            V(maddubs_epi16)(interleaved_bytes(next, previous, half), BYTE_PAIRS(85, 171));
        Vector dividend = V(add_epi16)(V(mullo_epi16)(twice, EACH_WORD(85)), lead);
        quotients[half] = divide(dividend, twice, &remainders[half]);
    }
    Vector hue = V(packus_epi16)(quotients[0], quotients[1]);
    ByteMask whole = bytes_equal(V(packus_epi16)(remainders[0], remainders[1]), (Vector){0});

    Vector to_red = pick_bytes(bytes_at_most(previous, next), EACH_BYTE(-85), EACH_BYTE(170));
    hue = V(add_epi8)(hue, pick_bytes(red, to_red, pick_bytes(green, (Vector){0}, EACH_BYTE(85))));
    return pick_bytes(whole, V(sub_epi8)(hue, falls_short(hue)), hue);
}

KERNEL ByteMask between(Vector bytes, int first, int last)
{
    return bytes_at_most(V(sub_epi8)(bytes, EACH_BYTE(first)), EACH_BYTE(last - first));
}

/* Returns how far the middle channel lies below the largest, in 85ths of the spread. */
KERNEL Vector middle_share(Vector hue)
{
    Vector within_third = V(min_epu8)(
        hue, V(min_epu8)(V(sub_epi8)(hue, EACH_BYTE(85)), V(sub_epi8)(hue, EACH_BYTE(170))));
    return V(abs_epi8)(V(sub_epi8)(EACH_BYTE(85), V(add_epi8)(within_third, within_third)));
}

KERNEL void shift_like_pillow(Vector rgb[3], Vector steps)
{
    Vector most = V(max_epu8)(rgb[0], V(max_epu8)(rgb[1], rgb[2]));
    Vector least = V(min_epu8)(rgb[0], V(min_epu8)(rgb[1], rgb[2]));
    Vector spread = V(sub_epi8)(most, least);
    Vector hue = V(add_epi8)(pillow_hue(rgb[0], rgb[1], rgb[2], most, spread), steps);
    Vector shares = middle_share(hue);

    /* Saturation is 255 * spread / most, truncated. So plain C's `drop` is 255 * spread - lost,
     * where `lost` is that division's remainder, and in those terms all fits 16 bits. */
    Vector lost[2], below[2];
    UNROLLED
    for (int half = 0; half < 2; half++) {
        Vector wide_spread = words_of(spread, half), share = words_of(shares, half);
        divide(V(mullo_epi16)(wide_spread, EACH_WORD(255)), words_of(most, half), &lost[half]);
        /* Rounds, and keeps the sum positive by making the result one too large. */
        Vector fine =
            V(sub_epi16)(EACH_WORD(255 * 85 + 255 * 85 / 2), V(mullo_epi16)(lost[half], share));
        Vector over_255 = V(srli_epi16)(V(mulhi_epu16)(fine, EACH_WORD((1 << 23) / 255 + 1)), 7);
        Vector sum = V(add_epi16)(V(mullo_epi16)(wide_spread, share), over_255);
        Vector over_85 = V(srli_epi16)(V(mulhi_epu16)(sum, EACH_WORD((1 << 22) / 85 + 1)), 6);
        below[half] = V(sub_epi16)(over_85, EACH_WORD(1));
    }
    Vector middle = V(sub_epi8)(most, V(packus_epi16)(below[0], below[1]));
    least = pick_bytes(bytes_at_most(V(packus_epi16)(lost[0], lost[1]), EACH_BYTE(127)), least,
                       V(add_epi8)(least, EACH_BYTE(1)));

    rgb[0] =
        pick_bytes(between(hue, 43, 212), pick_bytes(between(hue, 85, 170), least, middle), most);
    rgb[1] =
        pick_bytes(between(hue, 43, 127), most, pick_bytes(between(hue, 0, 169), middle, least));
    rgb[2] =
        pick_bytes(between(hue, 128, 212), most, pick_bytes(between(hue, 0, 85), least, middle));
}

KERNEL Floats around_circle(Floats turns)
{
    return pick_floats(floats_less(turns, EACH_FLOAT(1)), turns, turns - 1);
}

KERNEL void shift_like_torch(Floats rgb[3], bool v1, float shift)
{
    Floats r = rgb[0], g = rgb[1], b = rgb[2], zero = EACH_FLOAT(0), one = EACH_FLOAT(1);
    Floats most = V(max_ps)(V(max_ps)(r, g), b), least = V(min_ps)(V(min_ps)(r, g), b);
    Floats spread = most - least;
    FloatMask grey = floats_equal(spread, zero);
    Floats saturation = spread / pick_floats(grey, one, most);
    FloatMask red = floats_equal(r, most), green = floats_equal(g, most);
    Floats start = pick_floats(red, zero, pick_floats(green, EACH_FLOAT(2), EACH_FLOAT(4)));
    Floats previous = pick_floats(red, b, pick_floats(green, r, g));
    Floats next = pick_floats(red, g, pick_floats(green, b, r));
    /* The smaller of the two is the whole spread below the largest, which saves a division. */
    Floats gap = (most - V(max_ps)(previous, next)) / pick_floats(grey, one, spread);
    FloatMask rising = floats_less(previous, next);
    Floats whole = pick_floats(grey, zero, one);
    Floats sixths = start + pick_floats(rising, whole, gap) - pick_floats(rising, gap, whole);
    Floats turns = around_circle((v1 ? sixths / 6 : sixths * (float)(1.0 / 6)) + 1) + shift;

    sixths = pick_floats(floats_less(turns, zero), turns + 1, around_circle(turns)) * 6;
    Floats along = sixths - V(cvtepi32_ps)(V(cvttps_epi32)(sixths));
    Floats up = v1 ? 1 - saturation * (1 - along) : saturation * along + (1 - saturation);
    Floats down = clamp_unit(most * (1 - saturation * along));
    up = clamp_unit(most * up);
    least = clamp_unit(most * (1 - saturation));

    /* This is each channel's course through the sixths. The seventh is the first again. */
    const Floats courses[3][7] = {{most, down, least, least, up, most, most},
                                  {up, most, most, down, least, least, up},
                                  {least, least, up, most, most, down, least}};
    UNROLLED
    for (int c = 0; c < 3; c++) {
        rgb[c] = courses[c][6];
#pragma GCC unroll 6
        for (int sixth = 5; sixth >= 0; sixth--)
            rgb[c] = pick_floats(floats_less(sixths, EACH_FLOAT((float)sixth + 1)),
                                 courses[c][sixth], rgb[c]);
    }
}

KERNEL void shift_levels_like_torch(Vector rgb[3], bool v1, float shift)
{
    Floats results[3][4];
    UNROLLED
    for (int quarter = 0; quarter < 4; quarter++) {
        Floats pixels[3];
        UNROLLED
        for (int c = 0; c < 3; c++) {
            Floats levels = floats_of(rgb[c], quarter);
            pixels[c] = v1 ? levels / 255 : levels * (float)(1.0 / 255);
        }
        shift_like_torch(pixels, v1, shift);
        UNROLLED
        for (int c = 0; c < 3; c++)
            results[c][quarter] = pixels[c] * FL_UNIT_TO_LEVEL;
    }
    UNROLLED
    for (int c = 0; c < 3; c++)
        rgb[c] = levels_of(results[c]);
}

KERNEL void hue_by(const uint8_t *const rgb[3], int count, FlColorMath math, FlHueShift shift,
                   uint8_t *const out[3])
{
    for (int i = 0; i < count; i += BYTES) {
        Vector pixels[3] = {load(rgb[0] + i), load(rgb[1] + i), load(rgb[2] + i)};
        if (math == FL_MATH_PILLOW)
            shift_like_pillow(pixels, EACH_BYTE(shift.steps));
        else
            shift_levels_like_torch(pixels, math == FL_MATH_TENSOR_V1, shift.turns);
        UNROLLED
        for (int c = 0; c < 3; c++)
            store(out[c] + i, pixels[c]);
    }
}

TARGET static void hue(const uint8_t *const rgb[3], int count, FlHueShift shift,
                       uint8_t *const out[3])
{
    if (shift.math == FL_MATH_PILLOW)
        hue_by(rgb, count, FL_MATH_PILLOW, shift, out);
    else if (shift.math == FL_MATH_TENSOR_V1)
        hue_by(rgb, count, FL_MATH_TENSOR_V1, shift, out);
    else
        hue_by(rgb, count, FL_MATH_TENSOR_V2, shift, out);
}

TARGET static void hue_real(const uint8_t *const rgb[3], int count, FlHueShift shift,
                            uint8_t *const out[3])
{
    for (size_t i = 0; i < count * sizeof(float); i += BYTES) {
        Floats pixels[3] = {(Floats)load(rgb[0] + i), (Floats)load(rgb[1] + i),
                            (Floats)load(rgb[2] + i)};
        shift_like_torch(pixels, shift.math == FL_MATH_TENSOR_V1, shift.turns);
        UNROLLED
        for (int c = 0; c < 3; c++)
            store(out[c] + i, (Vector)pixels[c]);
    }
}

#endif
