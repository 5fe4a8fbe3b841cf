/* Implements MT19937, the generator of torch, Python and NumPy. It is inline, so that each
 * instruction level vectorises it in its own way. */
#ifndef FL_OPS_TWISTER_H
#define FL_OPS_TWISTER_H

#include <stdint.h>

#include "base/cpu.h"

enum { FL_TWISTER_WORDS = 624 };

typedef struct FlTwister {
    uint32_t word[FL_TWISTER_WORDS];
    uint32_t next;
    /* torch and Python keep the second of a pair of normal numbers, a double, for whoever asks
     * next. */
    uint32_t spare_normal[2], has_spare_normal;
} FlTwister;

/* Sets the state after torch.manual_seed(seed). */
static inline void fl_twister_seed(FlTwister *twister, uint32_t seed)
{
    for (uint32_t i = 0; i < FL_TWISTER_WORDS; i++) {
        twister->word[i] = seed;
        seed = 1812433253 * (seed ^ seed >> 30) + i + 1;
    }
    twister->next = FL_TWISTER_WORDS;
    twister->spare_normal[0] = twister->spare_normal[1] = twister->has_spare_normal = 0;
}

static FL_ALWAYS_INLINE uint32_t fl_twist(uint32_t word, uint32_t next, uint32_t far)
{
    return far ^ ((word & 0x80000000) | (next & 0x7fffffff)) >> 1 ^ (-(next & 1) & 0x9908b0df);
}

/* Makes new words once all are used. The loop is cut where an index wraps around, which leaves
 * runs that vectorise. */
static FL_ALWAYS_INLINE void fl_twister_refill(FlTwister *twister)
{
    enum { N = FL_TWISTER_WORDS, SHIFT = 397 };
    if (twister->next < N)
        return;
    uint32_t *word = twister->word;
    for (int i = 0; i < N - SHIFT; i++)
        word[i] = fl_twist(word[i], word[i + 1], word[i + SHIFT]);
    for (int i = N - SHIFT; i < N - 1; i++)
        word[i] = fl_twist(word[i], word[i + 1], word[i + SHIFT - N]);
    word[N - 1] = fl_twist(word[N - 1], word[0], word[SHIFT - 1]);
    twister->next = 0;
}

/* Turns a word of the state into a random one. */
static FL_ALWAYS_INLINE uint32_t fl_twister_temper(uint32_t word)
{
    word ^= word >> 11;
    word ^= word << 7 & 0x9d2c5680;
    word ^= word << 15 & 0xefc60000;
    return word ^ word >> 18;
}

#endif
