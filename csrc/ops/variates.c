#include "ops/variates.h"

#include <float.h>
#include <math.h>
#include <string.h>

static double python_double(FlRandom *random)
{
    return fl_random_double(random, FL_GENERATOR_PYTHON);
}

static double numpy_double(FlRandom *random)
{
    return fl_random_double(random, FL_GENERATOR_NUMPY);
}

static double torch_double(FlRandom *random)
{
    uint64_t high = fl_random_word(random, FL_GENERATOR_TORCH) & 0x1fffff;
    return (double)(high << 32 | fl_random_word(random, FL_GENERATOR_TORCH)) * 0x1p-53;
}

/* This is the method of Box and Muller (1958). */
static double normal_from(double uniform(FlRandom *), FlRandom *random, FlSpareNormal *spare)
{
    spare->is_held = !spare->is_held;
    if (!spare->is_held)
        return spare->value;
    double angle = uniform(random) * (2 * M_PI);
    double radius = sqrt(-2 * log(1 - uniform(random)));
    spare->value = sin(angle) * radius;
    return cos(angle) * radius;
}

static double normal_of(FlGenerator generator, double uniform(FlRandom *), FlRandom *random,
                        FlSpareNormal *spare)
{
    if (!random->twisters)
        return normal_from(uniform, random, spare);
    FlTwister *twister = &random->twisters[generator];
    FlSpareNormal lasting = {.is_held = twister->has_spare_normal};
    memcpy(&lasting.value, twister->spare_normal, sizeof lasting.value);
    double value = normal_from(uniform, random, &lasting);
    memcpy(twister->spare_normal, &lasting.value, sizeof lasting.value);
    twister->has_spare_normal = lasting.is_held;
    return value;
}

double fl_python_gauss(FlRandom *random, FlSpareNormal *spare)
{
    return normal_of(FL_GENERATOR_PYTHON, python_double, random, spare);
}

double fl_torch_normal(FlRandom *random, FlSpareNormal *spare)
{
    return normal_of(FL_GENERATOR_TORCH, torch_double, random, spare);
}

/* Each item runs a race for an exponential time, divided by its weight, and the quickest wins. */
int fl_torch_multinomial(FlRandom *random, const double *weights, int count)
{
    int chosen = 0;
    float best = -1;
    for (int i = 0; i < count; i++) {
        float speed = (float)weights[i] / (float)-log1p(-torch_double(random));
        if (speed > best) {
            best = speed;
            chosen = i;
        }
    }
    return chosen;
}

/* This is the method of Marsaglia and Tsang (2000). torch writes the constants in single
 * precision. */
static double torch_gamma(FlRandom *random, FlSpareNormal *spare, double shape)
{
    if (shape < 1) {
        double boost = pow(1 - torch_double(random), 1 / shape);
        return boost * torch_gamma(random, spare, shape + 1);
    }
    double d = shape - (double)(1.0f / 3), c = 1 / sqrt(9 * d);
    for (;;) {
        double normal = fl_torch_normal(random, spare), root = 1 + c * normal;
        if (root <= 0)
            continue;
        double cube = root * root * root, square = normal * normal, u = 1 - torch_double(random);
        if (u < 1 - (double)0.0331f * square * square ||
            log(u) < square / 2 + d * (1 - cube + log(cube)))
            return d * cube;
    }
}

static double sum_of(const double *values, int count)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += values[i];
    return sum;
}

void fl_torch_dirichlet(FlRandom *random, FlSpareNormal *spare, double alpha, double *shares,
                        int count)
{
    for (int i = 0; i < count; i++)
        shares[i] = fmax(torch_gamma(random, spare, (float)alpha), DBL_MIN);
    double sum = sum_of(shares, count);
    for (int i = 0; i < count; i++)
        shares[i] = fmin(fmax(shares[i] / sum, FLT_MIN), 1 - 0x1p-24);
}

int fl_numpy_randint(FlRandom *random, int count)
{
    if (count == 1)
        return 0;
    uint32_t mask = UINT32_MAX >> __builtin_clz((unsigned)count - 1);
    for (;;) {
        uint32_t value = fl_random_word(random, FL_GENERATOR_NUMPY) & mask;
        if (value < (uint32_t)count)
            return (int)value;
    }
}

/* It never chooses an item without weight, since the shares reach exactly 1 at the last one that
 * has some. */
static int choose_by_weight(FlRandom *random, const double *weights, int count)
{
    double point = numpy_double(random), total = sum_of(weights, count), reached = 0;
    int item = 0;
    while (item < count - 1 && (reached += weights[item]) / total <= point)
        item++;
    return item;
}

void fl_numpy_choose_distinct(FlRandom *random, double *weights, int count, int *chosen, int size)
{
    /* Each round draws as many as are missing, and drops repeats. */
    for (int found = 0; found < size;) {
        for (int i = found; i < size; i++)
            chosen[i] = choose_by_weight(random, weights, count);
        for (int i = found; i < size; i++) {
            int item = chosen[i];
            if (weights[item] > 0)
                chosen[found++] = item;
            weights[item] = 0;
        }
    }
}

void fl_numpy_flat_dirichlet(FlRandom *random, double *shares, int count)
{
    for (int i = 0; i < count; i++)
        shares[i] = fmax(-log(1 - numpy_double(random)), DBL_MIN);
    double inverse = 1 / sum_of(shares, count);
    for (int i = 0; i < count; i++)
        shares[i] *= inverse;
}

/* This is the method of Jöhnk (1964). */
double fl_numpy_flat_beta(FlRandom *random)
{
    for (;;) {
        double x = numpy_double(random), sum = x + numpy_double(random);
        if (sum > 0 && sum <= 1)
            return x / sum;
    }
}
