/* Standard normal noise in bulk, as torch's normal_() makes it. */
#ifndef FL_OPS_KERNELS_NOISE_H
#define FL_OPS_KERNELS_NOISE_H

#include <stddef.h>

#include "ops/random.h"

/* The values of torch.randn(count) from this state, but for the last bits. */
void fl_normal_noise(FlTwister twister, float *values, size_t count);

/* How many of the twister's words that takes. */
size_t fl_normal_noise_words(size_t count);

#endif
