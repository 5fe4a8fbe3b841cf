/* The layout of torch's generator, as its get_state() gives it. */
#ifndef FL_PYTHON_TORCH_STATE_H
#define FL_PYTHON_TORCH_STATE_H

#include "ops/twister.h"

/* This is how torch.Generator.get_state() starts on the CPU. */
typedef struct FlTorchState {
    uint64_t seed;
    int32_t left, is_seeded; /* `left` is one more than the count of unused words. */
    uint64_t next;
    uint64_t word[FL_TWISTER_WORDS];
    double unused_x, spare_normal, unused_rho;
    int32_t has_spare_normal;
} FlTorchState;

#endif
