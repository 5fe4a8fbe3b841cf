/* Completes the colour kernels for both vector widths, with their arithmetic on widened levels. */
#ifndef FL_OPS_KERNELS_X86_COLOR_KERNELS_H
#define FL_OPS_KERNELS_X86_COLOR_KERNELS_H

#include "ops/kernels/x86/color_vectors.h"

#include "ops/kernels/color_body.h"

/* The weights add up to one, so the grey is green plus shares of red - green and blue - green. */
KERNEL Vector grey_like_pillow(Vector r, Vector g, Vector b)
{
    Vector halves[2];
    UNROLLED
    for (int half = 0; half < 2; half++) {
        Vector green = words_of(g, half), shares[2];
        Vector red = V(sub_epi16)(words_of(r, half), green);
        Vector blue = V(sub_epi16)(words_of(b, half), green);
        UNROLLED
        for (int i = 0; i < 2; i++) {
            Vector sum = V(madd_epi16)(interleaved_words(red, blue, i),
                                       WORD_PAIRS(FL_GREY_RED, FL_GREY_BLUE));
            shares[i] = V(srai_epi32)(sum, 15);
        }
        /* Halves and rounds. */
        Vector share = V(mulhrs_epi16)(V(packs_epi32)(shares[0], shares[1]), EACH_WORD(0x4000));
        halves[half] = V(add_epi16)(green, share);
    }
    return V(packus_epi16)(halves[0], halves[1]);
}

KERNEL void blend_fixed(const uint8_t *in, const uint8_t *others, int count, int fixed,
                        uint8_t *out)
{
    /* The lower half counts as signed. */
    Vector whole = EACH_WORD((fixed + 0x8000) >> 16), fraction = EACH_WORD(fixed);
    for (int i = 0; i < count; i += BYTES) {
        Vector results[2];
        UNROLLED
        for (int half = 0; half < 2; half++) {
            Vector other = words_of(load(others + i), half);
            Vector difference = V(sub_epi16)(words_of(load(in + i), half), other);
            results[half] = V(add_epi16)(V(add_epi16)(other, V(mullo_epi16)(difference, whole)),
                                         V(mulhi_epi16)(difference, fraction));
        }
        store(out + i, V(packus_epi16)(results[0], results[1]));
    }
}

/* Even and odd pixels are summed apart, so that no byte has to move. */
TARGET static void smooth(const uint8_t *in, ptrdiff_t stride, int count, uint8_t *out)
{
    for (int i = 0; i < count; i += BYTES) {
        Vector even = EACH_WORD(6), odd = even;
        UNROLLED
        for (int y = -1; y <= 1; y++) {
            Vector left = load(in + y * stride + i - 1), right = load(in + y * stride + i + 1);
            int centre = y == 0 ? 5 : 1;
            even = V(add_epi16)(even, V(maddubs_epi16)(left, BYTE_PAIRS(1, centre)));
            even = V(add_epi16)(even, right & EACH_WORD(0xff));
            odd = V(add_epi16)(odd, V(srli_epi16)(left, 8));
            odd = V(add_epi16)(odd, V(maddubs_epi16)(right, BYTE_PAIRS(centre, 1)));
        }
        Vector thirteenth = EACH_WORD(0x10000 / 13 + 1);
        store(out + i,
              V(mulhi_epu16)(even, thirteenth) | V(slli_epi16)(V(mulhi_epu16)(odd, thirteenth), 8));
    }
}

TARGET static uint32_t sum(const uint8_t *in, int count)
{
    Vector zero = {0}, sums = zero;
    int i = 0;
    for (; count - i > BYTES; i += BYTES)
        sums += V(sad_epu8)(load(in + i), zero);
    sums += V(sad_epu8)(load(in + i) & first_bytes(count - i), zero);
    uint32_t total = 0;
    for (int lane = 0; lane < BYTES / 8; lane++)
        total += sums[lane];
    return total;
}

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

KERNEL Vector falls_short(Vector hue)
{
    Vector lower = REPEAT_LANE(_mm_loadu_si128((const __m128i *)FALLS_SHORT[0]));
    Vector upper = REPEAT_LANE(_mm_loadu_si128((const __m128i *)FALLS_SHORT[1]));
    Vector bits = REPEAT_LANE(_mm_set1_epi64x((long long)0x8040201008040201));
    Vector answers = V(shuffle_epi8)(lower, hue) | V(shuffle_epi8)(upper, hue ^ EACH_BYTE(128));
    Vector bit = V(shuffle_epi8)(bits, V(srli_epi16)(hue, 4) & EACH_BYTE(7));
    return V(min_epu8)(answers & bit, EACH_BYTE(1));
}

KERNEL Vector hue_around_green(Vector next, Vector previous, Vector spread, ByteMask *whole)
{
    Vector quotients[2], remainders[2];
    UNROLLED
    for (int half = 0; half < 2; half++) {
        Vector twice = V(slli_epi16)(words_of(spread, half), 1);
        Vector lead =
            V(maddubs_epi16)(interleaved_bytes(next, previous, half), BYTE_PAIRS(85, 171));
        Vector dividend = V(add_epi16)(V(mullo_epi16)(twice, EACH_WORD(85)), lead);
        quotients[half] = divide(dividend, twice, &remainders[half]);
    }
    *whole = bytes_equal(V(packus_epi16)(remainders[0], remainders[1]), (Vector){0});
    return V(packus_epi16)(quotients[0], quotients[1]);
}

KERNEL Vector middle_drop(Vector most, Vector spread, Vector shares, Vector *lost)
{
    Vector remainders[2], below[2];
    UNROLLED
    for (int half = 0; half < 2; half++) {
        Vector wide_spread = words_of(spread, half), share = words_of(shares, half);
        divide(V(mullo_epi16)(wide_spread, EACH_WORD(255)), words_of(most, half),
               &remainders[half]);
        /* Rounds, and keeps the sum positive by making the result one too large. */
        Vector fine = V(sub_epi16)(EACH_WORD(255 * 85 + 255 * 85 / 2),
                                   V(mullo_epi16)(remainders[half], share));
        Vector over_255 = V(srli_epi16)(V(mulhi_epu16)(fine, EACH_WORD((1 << 23) / 255 + 1)), 7);
        Vector sum = V(add_epi16)(V(mullo_epi16)(wide_spread, share), over_255);
        Vector over_85 = V(srli_epi16)(V(mulhi_epu16)(sum, EACH_WORD((1 << 22) / 85 + 1)), 6);
        below[half] = V(sub_epi16)(over_85, EACH_WORD(1));
    }
    *lost = V(packus_epi16)(remainders[0], remainders[1]);
    return V(packus_epi16)(below[0], below[1]);
}

#endif
