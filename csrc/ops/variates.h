/* Random numbers beyond the uniform ones. As in ops/random.h, each consumes words as its namesake
 * does. */
#ifndef FL_OPS_VARIATES_H
#define FL_OPS_VARIATES_H

#include <stdbool.h>

#include "ops/random.h"

/* Normal numbers come in pairs. The libraries keep the second one beside their twisters, for
 * whoever asks next; here it lasts for one transform. All zeros holds none. */
typedef struct FlSpareNormal {
    bool is_held;
    double value;
} FlSpareNormal;

/* random.gauss(0, 1) */
double fl_python_gauss(FlRandom *random, FlSpareNormal *spare);
/* A value of torch.randn(n), for n below 16 */
double fl_torch_normal(FlRandom *random, FlSpareNormal *spare);
/* torch._sample_dirichlet of `count` equal concentrations, before it is rounded to float32 */
void fl_torch_dirichlet(FlRandom *random, FlSpareNormal *spare, double alpha, double *shares,
                        int count);

/* numpy.random.randint(count), for a positive count */
int fl_numpy_randint(FlRandom *random, int count);
/* numpy.random.choice(count, size, replace=False, p=weights), where at least `size` weights are
 * positive. Overwrites the weights. */
void fl_numpy_choose_distinct(FlRandom *random, double *weights, int count, int *chosen, int size);
/* numpy.random.dirichlet([1] * count) */
void fl_numpy_flat_dirichlet(FlRandom *random, double *shares, int count);
/* numpy.random.beta(1, 1) */
double fl_numpy_flat_beta(FlRandom *random);

#endif
