#include "ops/random.h"

#include <math.h>
#include <string.h>

static const uint64_t GOLDEN_GAMMA = 0x9e3779b97f4a7c15;

/* This is SplitMix64 (Steele, Lea and Flood, 2014). */
static uint64_t next_in_stream(uint64_t *stream)
{
    uint64_t z = *stream += GOLDEN_GAMMA;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

uint64_t fl_key_with(uint64_t key, uint64_t value)
{
    /* The key is mixed first, so that (seed + 1, epoch) and (seed, epoch + 1) are unrelated. */
    uint64_t stream = next_in_stream(&key) ^ value;
    return next_in_stream(&stream);
}

void fl_keyed_words(uint64_t key, void *words, size_t count)
{
    uint64_t stream = next_in_stream(&key);
    for (size_t i = 0; i < count; i++) {
        uint64_t word = next_in_stream(&stream);
        memcpy((char *)words + i * sizeof word, &word, sizeof word);
    }
}

void fl_keyed_permutation(uint64_t key, int64_t *items, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        int64_t other = (int64_t)(next_in_stream(&key) % (uint64_t)(i + 1));
        items[i] = i;
        items[i] = items[other];
        items[other] = i;
    }
}

static uint32_t next_from_twister(FlTwister *twister)
{
    fl_twister_refill(twister);
    return fl_twister_temper(twister->word[twister->next++]);
}

uint32_t fl_random_word(FlRandom *random, FlGenerator generator)
{
    if (random->twisters)
        return next_from_twister(&random->twisters[generator]);
    return (uint32_t)(next_in_stream(&random->stream) >> 32);
}

float fl_torch_rand(FlRandom *random)
{
    return (float)(fl_random_word(random, FL_GENERATOR_TORCH) & 0xffffff) * 0x1p-24f;
}

float fl_torch_uniform(FlRandom *random, double low, double high)
{
    return fmaf(fl_torch_rand(random), (float)high - (float)low, (float)low);
}

int fl_torch_randint(FlRandom *random, int count)
{
    /* torch's remainder of 32 bits is biased by at most count / 2^32. */
    return (int)(fl_random_word(random, FL_GENERATOR_TORCH) % (uint32_t)count);
}

uint64_t fl_torch_random_int64(FlRandom *random)
{
    uint64_t high = fl_random_word(random, FL_GENERATOR_TORCH) & 0x7fffffff;
    return high << 32 | fl_random_word(random, FL_GENERATOR_TORCH);
}

void fl_torch_randperm(FlRandom *random, int *items, int count)
{
    for (int i = 0; i < count; i++)
        items[i] = i;
    for (int i = 0; i < count - 1; i++) {
        int other = i + fl_torch_randint(random, count - i), item = items[i];
        items[i] = items[other];
        items[other] = item;
    }
}

double fl_random_double(FlRandom *random, FlGenerator generator)
{
    uint64_t high = fl_random_word(random, generator) >> 5;
    uint64_t low = fl_random_word(random, generator) >> 6;
    return (double)(high << 26 | low) * 0x1p-53;
}

double fl_python_uniform(FlRandom *random, double low, double high)
{
    return low + (high - low) * fl_random_double(random, FL_GENERATOR_PYTHON);
}

int fl_python_randrange(FlRandom *random, int count)
{
    int unused_bits = __builtin_clz((unsigned)count);
    for (;;) {
        uint32_t value = fl_random_word(random, FL_GENERATOR_PYTHON) >> unused_bits;
        if (value < (uint32_t)count)
            return (int)value;
    }
}
