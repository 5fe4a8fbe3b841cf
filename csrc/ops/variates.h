/* Draws random numbers beyond the uniform ones. As in ops/random.h, each consumes words as its
 * namesake does. */
#ifndef FL_OPS_VARIATES_H
#define FL_OPS_VARIATES_H

#include <stdbool.h>

#include "ops/random.h"

/* Normal numbers come in pairs. The libraries keep the second one beside their twisters, for
 * whoever asks next, and so do ours. With the hash it lasts for one transform, in this. All zeros
 * holds none. */
typedef struct FlSpareNormal {
    bool is_held;
    double value;
} FlSpareNormal;

/* Draws as random.gauss(0, 1) does. */
double fl_python_gauss(FlRandom *random, FlSpareNormal *spare);
/* Draws one value as torch.randn(n) does, for n below 16. */
double fl_torch_normal(FlRandom *random, FlSpareNormal *spare);
/* Draws as torch.multinomial(weights, 1) does, for weights of float32. */
int fl_torch_multinomial(FlRandom *random, const double *weights, int count);
/* Draws as torch._sample_dirichlet does for `count` equal concentrations, before it rounds to
 * float32. */
void fl_torch_dirichlet(FlRandom *random, FlSpareNormal *spare, double alpha, double *shares,
                        int count);

/* Draws as numpy.random.randint(count) does, for a positive count. */
int fl_numpy_randint(FlRandom *random, int count);
/* Draws as numpy.random.choice(count, size, replace=False, p=weights) does. At least `size` weights
 * must be positive, and they are overwritten. */
void fl_numpy_choose_distinct(FlRandom *random, double *weights, int count, int *chosen, int size);
/* Draws as numpy.random.dirichlet([1] * count) does. */
void fl_numpy_flat_dirichlet(FlRandom *random, double *shares, int count);
/* Draws as numpy.random.beta(1, 1) does. */
double fl_numpy_flat_beta(FlRandom *random);

#endif
