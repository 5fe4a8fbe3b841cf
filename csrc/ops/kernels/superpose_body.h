/* The loops of the weighted sums, which the compiler vectorises for each instruction level. */
#ifndef FL_OPS_KERNELS_SUPERPOSE_BODY_H
#define FL_OPS_KERNELS_SUPERPOSE_BODY_H

#include "base/cpu.h"
#include "base/numeric.h"
#include "ops/kernels/superpose.h"

typedef struct FlSuperposition {
    const FlImage *images;
    const float *weights;
    int count;
    bool fades; /* from the first image to the second, by the one weight */
} FlSuperposition;

void fl_superpose_avx2(FlSuperposition sum, const FlImage *result);
void fl_superpose_avx512(FlSuperposition sum, const FlImage *result);

/* FL_SLACK values from column `x` on, so that rows have no tails. */
static FL_ALWAYS_INLINE void superpose_piece(FlSuperposition sum, int channel, int y, int x,
                                             uint8_t *out)
{
    float totals[FL_SLACK];
    const uint8_t *first = fl_image_row(&sum.images[0], channel, y) + x;
    if (sum.fades) {
        const uint8_t *second = fl_image_row(&sum.images[1], channel, y) + x;
        for (int i = 0; i < FL_SLACK; i++)
            totals[i] = (float)first[i] + sum.weights[0] * (float)(second[i] - first[i]);
    } else {
        for (int i = 0; i < FL_SLACK; i++)
            totals[i] = sum.weights[0] * (float)first[i];
        for (int k = 1; k < sum.count; k++) {
            const uint8_t *next = fl_image_row(&sum.images[k], channel, y) + x;
            for (int i = 0; i < FL_SLACK; i++)
                totals[i] += sum.weights[k] * (float)next[i];
        }
    }
    for (int i = 0; i < FL_SLACK; i++)
        out[i] = (uint8_t)fl_clamp((int)totals[i], 0, 255);
}

static FL_ALWAYS_INLINE void superpose(FlSuperposition sum, const FlImage *result)
{
    for (int c = 0; c < result->channels; c++)
        for (int y = 0; y < result->height; y++)
            for (int x = 0; x < result->width; x += FL_SLACK)
                superpose_piece(sum, c, y, x, fl_image_row(result, c, y) + x);
}

#endif
