/* Seeded random numbers for tests: `Random random = {seed};`. */
#ifndef TESTS_SUPPORT_RANDOM_H
#define TESTS_SUPPORT_RANDOM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct Random {
    uint64_t state;
} Random;

uint64_t random_bits(Random *random);
/* Both ends included. */
int random_int(Random *random, int low, int high);
double random_real(Random *random, double low, double high);
bool random_one_in(Random *random, int count);
/* From 1 to `limit`: often tiny, and often next to a multiple of a vector's width. */
int random_size(Random *random, int limit);
void random_fill(Random *random, void *data, size_t size);

#endif
