/* Holds the loops of the noise kernel, which the compiler vectorises for each instruction level. */
#ifndef FL_OPS_KERNELS_NOISE_BODY_H
#define FL_OPS_KERNELS_NOISE_BODY_H

#include <math.h>

#include "base/cpu.h"
#include "base/dtype.h"
#include "base/numeric.h"
#include "ops/kernels/noise.h"

/* torch turns a block's first half into radii and its second half into angles. */
enum { FL_NOISE_BLOCK = 16, FL_NOISE_PAIRS = FL_NOISE_BLOCK / 2 };

/* `count` is at least a block. */
void fl_noise_blocks_avx2(FlTwister *twister, float *values, size_t count);
void fl_noise_blocks_avx512(FlTwister *twister, float *values, size_t count);

static FL_ALWAYS_INLINE void fill_uniform(FlTwister *twister, float *values, size_t count)
{
    while (count > 0) {
        fl_twister_refill(twister);
        const uint32_t *word = twister->word + twister->next;
        size_t run = fl_min_u64(count, FL_TWISTER_WORDS - twister->next);
        for (size_t i = 0; i < run; i++)
            values[i] = (float)(int32_t)(fl_twister_temper(word[i]) & 0xffffff) * 0x1p-24f;
        twister->next += run;
        values += run;
        count -= run;
    }
}

/* It takes x in (0, 1]. With x = m 2^e and m near 1, log m is the series of 2 atanh((m-1) /
 * (m+1)). */
static FL_ALWAYS_INLINE float logarithm(float x)
{
    int32_t exponent = (int32_t)(fl_float_bits(x) - fl_float_bits((float)M_SQRT1_2)) >> 23;
    float m = fl_float_from_bits(fl_float_bits(x) - ((uint32_t)exponent << 23));
    float s = (m - 1) / (m + 1), z = s * s;
    float series = z * (2.0f / 3 + z * (2.0f / 5 + z * (2.0f / 7 + z * (2.0f / 9))));
    return (float)exponent * (float)M_LN2 + s * (2 + series);
}

/* This is the method of Box and Muller (1958), with Taylor series around the nearest quarter
 * turn. */
static FL_ALWAYS_INLINE void make_normal(float *block)
{
    /* A quarter turn is split in two parts, of which the first has exact multiples. */
    const float quarter_high = 1.5703125f, quarter_low = (float)(M_PI_2 - 1.5703125);
#pragma GCC unroll 1
    for (int i = 0; i < FL_NOISE_PAIRS; i++) {
        float radius = sqrtf(-2 * logarithm(1 - block[i])), turns = block[i + FL_NOISE_PAIRS];
        int32_t quarters = (int32_t)(turns * 4 + 0.5f);
        float x = turns * (float)(2 * M_PI) - (float)quarters * quarter_high -
                  (float)quarters * quarter_low;
        float z = x * x;
        float sine =
            x + x * z * (-1.0f / 6 + z * (1.0f / 120 + z * (-1.0f / 5040 + z * (1.0f / 362880))));
        float cosine = 1 + z * (-0.5f + z * (1.0f / 24 + z * (-1.0f / 720 + z * (1.0f / 40320))));
        uint32_t first = fl_float_bits(radius * cosine), second = fl_float_bits(radius * sine);
        uint32_t turn = (uint32_t)quarters, swap = (first ^ second) & -(turn & 1);
        block[i] = fl_float_from_bits(first ^ swap ^ ((turn + 1) & 2) << 30);
        block[i + FL_NOISE_PAIRS] = fl_float_from_bits(second ^ swap ^ (turn & 2) << 30);
    }
}

static FL_ALWAYS_INLINE void noise_blocks(FlTwister *twister, float *values, size_t count)
{
    fill_uniform(twister, values, count);
    for (size_t i = 0; i + FL_NOISE_BLOCK <= count; i += FL_NOISE_BLOCK)
        make_normal(values + i);
    if (count % FL_NOISE_BLOCK != 0) {
        fill_uniform(twister, values + count - FL_NOISE_BLOCK, FL_NOISE_BLOCK);
        make_normal(values + count - FL_NOISE_BLOCK);
    }
}

#endif
