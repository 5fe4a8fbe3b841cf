/* Makes standard normal noise in bulk, as torch's normal_() makes it. */
#ifndef FL_OPS_KERNELS_NOISE_H
#define FL_OPS_KERNELS_NOISE_H

#include <stddef.h>

#include "ops/random.h"

/* Makes the values of torch.randn(count) from this state, but for the last bits. */
void fl_normal_noise(FlTwister twister, float *values, size_t count);

/* Moves the twister on as torch.randn(count) does. */
void fl_skip_normal_noise(FlTwister *twister, size_t count);

#endif
