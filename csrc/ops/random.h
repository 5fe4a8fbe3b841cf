/* Draws a sample's random numbers.
 *
 * Normally they are a hash of the sample's key and the transform's place in the program. Inside
 * a user's Python code they come from copies of the libraries' own generators instead. Each
 * function consumes words as its namesake does, so a transform that draws in the original's
 * order then gives the original's parameters. */
#ifndef FL_OPS_RANDOM_H
#define FL_OPS_RANDOM_H

#include <stddef.h>
#include <stdint.h>

#include "ops/twister.h"

/* The order is shared with fastloader/transforms/_generators.py. */
typedef enum FlGenerator {
    FL_GENERATOR_TORCH,
    FL_GENERATOR_PYTHON,
    FL_GENERATOR_NUMPY,
    FL_GENERATORS,
} FlGenerator;

typedef struct FlRandom {
    uint64_t key;
    uint64_t stream;     /* This belongs to the node that is drawing. */
    FlTwister *twisters; /* There are FL_GENERATORS of them, or it is NULL for the hash. */
} FlRandom;

/* Folds `value` into a key. Saved seeds depend on it: it never changes. */
uint64_t fl_key_with(uint64_t key, uint64_t value);

/* Fills `items` with a uniformly chosen order of 0 .. count-1. */
void fl_keyed_permutation(uint64_t key, int64_t *items, int64_t count);

/* Fills `count` words of 64 bits, which need no alignment. Saved seeds depend on it too. */
void fl_keyed_words(uint64_t key, void *words, size_t count);

uint32_t fl_random_word(FlRandom *random, FlGenerator generator);

/* Draws as torch.rand(1) does. */
float fl_torch_rand(FlRandom *random);
/* Draws as torch.empty(1).uniform_(low, high) does. */
float fl_torch_uniform(FlRandom *random, double low, double high);
/* Draws as torch.randint(count, ()) does, for a count from 1 to 2^28 - 1. */
int fl_torch_randint(FlRandom *random, int count);
/* Draws as torch.empty((), dtype=torch.int64).random_() does. */
uint64_t fl_torch_random_int64(FlRandom *random);
/* Draws as torch.randperm(count) does. */
void fl_torch_randperm(FlRandom *random, int *items, int count);

/* Draws as random.random() or numpy.random.random() does. */
double fl_random_double(FlRandom *random, FlGenerator generator);
/* Draws as random.uniform(low, high) does. */
double fl_python_uniform(FlRandom *random, double low, double high);
/* Draws as random.randrange(count) does, for a positive count. */
int fl_python_randrange(FlRandom *random, int count);

#endif
