/* Shifts hues, at every vector level. */
#ifndef FL_OPS_KERNELS_COLOR_HUE_H
#define FL_OPS_KERNELS_COLOR_HUE_H

#include "ops/kernels/color_vectors.h"

/* Where the exact hue is a whole number, Pillow's floats can end just below it. Whether they do
 * depends on that number alone; these are the 256 answers, as bit (hue / 16 % 8) of byte (hue % 16)
 * of half (hue / 128). The harness compares every colour with plain C, which has those floats. */
static const uint8_t FALLS_SHORT[2][16] = {
    {0x42, 3, 3, 3, 0x43, 3, 3, 3, 0x63, 3, 3, 3, 0x23, 3, 3, 3},
    {8, 0x3f, 0, 3, 0, 0x1f, 0, 1, 8, 0x1f, 0, 1, 0, 0x1f, 0, 1},
};

/* Returns the answer for each hue, as 0 or 1. */
KERNEL Vector falls_short(Vector hue);
/* Returns the hue as if green were the largest, 85 + 42.5 * (next - previous) / spread, truncated,
 * and says where it was a whole number. */
KERNEL Vector hue_around_green(Vector next, Vector previous, Vector spread, ByteMask *whole);
/* Returns how far the middle channel lies below the largest. Saturation is 255 * spread / most,
 * truncated. So plain C's `drop` is 255 * spread - lost, where `lost` is that division's remainder,
 * and in those terms all fits 16 bits. */
KERNEL Vector middle_drop(Vector most, Vector spread, Vector shares, Vector *lost);

KERNEL Vector pillow_hue(Vector r, Vector g, Vector b, Vector most, Vector spread)
{
    ByteMask red = bytes_equal(r, most), green = bytes_equal(g, most);
    Vector next = pick_bytes(red, g, pick_bytes(green, b, r));
    Vector previous = pick_bytes(red, b, pick_bytes(green, r, g));

    ByteMask whole;
    Vector hue = hue_around_green(next, previous, spread, &whole);
    Vector to_red = pick_bytes(bytes_at_most(previous, next), EACH_BYTE(-85), EACH_BYTE(170));
    hue = add_bytes(hue, pick_bytes(red, to_red, pick_bytes(green, (Vector){0}, EACH_BYTE(85))));
    return pick_bytes(whole, subtract_bytes(hue, falls_short(hue)), hue);
}

KERNEL ByteMask between(Vector bytes, int first, int last)
{
    return bytes_at_most(subtract_bytes(bytes, EACH_BYTE(first)), EACH_BYTE(last - first));
}

/* Returns how far the middle channel lies below the largest, in 85ths of the spread. */
KERNEL Vector middle_share(Vector hue)
{
    Vector within_third = min_bytes(
        hue, min_bytes(subtract_bytes(hue, EACH_BYTE(85)), subtract_bytes(hue, EACH_BYTE(170))));
    return abs_bytes(subtract_bytes(EACH_BYTE(85), add_bytes(within_third, within_third)));
}

KERNEL void shift_like_pillow(Vector rgb[3], Vector steps)
{
    Vector most = max_bytes(rgb[0], max_bytes(rgb[1], rgb[2]));
    Vector least = min_bytes(rgb[0], min_bytes(rgb[1], rgb[2]));
    Vector spread = subtract_bytes(most, least);
    Vector hue = add_bytes(pillow_hue(rgb[0], rgb[1], rgb[2], most, spread), steps);
    Vector shares = middle_share(hue);

    Vector lost, middle = subtract_bytes(most, middle_drop(most, spread, shares, &lost));
    least = pick_bytes(bytes_at_most(lost, EACH_BYTE(127)), least, add_bytes(least, EACH_BYTE(1)));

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
    Floats most = max_floats(max_floats(r, g), b), least = min_floats(min_floats(r, g), b);
    Floats spread = most - least;
    FloatMask grey = floats_equal(spread, zero);
    Floats saturation = spread / pick_floats(grey, one, most);
    FloatMask red = floats_equal(r, most), green = floats_equal(g, most);
    Floats start = pick_floats(red, zero, pick_floats(green, EACH_FLOAT(2), EACH_FLOAT(4)));
    Floats previous = pick_floats(red, b, pick_floats(green, r, g));
    Floats next = pick_floats(red, g, pick_floats(green, b, r));
    /* The smaller of the two is the whole spread below the largest, which saves a division. */
    Floats gap = (most - max_floats(previous, next)) / pick_floats(grey, one, spread);
    FloatMask rising = floats_less(previous, next);
    Floats whole = pick_floats(grey, zero, one);
    Floats sixths = start + pick_floats(rising, whole, gap) - pick_floats(rising, gap, whole);
    Floats turns = around_circle((v1 ? sixths / 6 : sixths * (float)(1.0 / 6)) + 1) + shift;

    sixths = pick_floats(floats_less(turns, zero), turns + 1, around_circle(turns)) * 6;
    Floats along = sixths - whole_part(sixths);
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
