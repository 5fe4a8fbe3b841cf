/* Holds the loops of the weighted sums, which the compiler vectorises for each instruction
 * level. */
#ifndef FL_OPS_KERNELS_SUPERPOSE_BODY_H
#define FL_OPS_KERNELS_SUPERPOSE_BODY_H

#include "base/cpu.h"
#include "base/numeric.h"
#include "ops/kernels/pillow_math.h"
#include "ops/kernels/superpose.h"

typedef struct FlSuperposition {
    const FlImage *images;
    const float *weights;
    int count;
    bool fades; /* If set, the one weight fades from the first image to the second. */
} FlSuperposition;

void fl_superpose_avx2(FlSuperposition sum, const FlImage *result);
void fl_superpose_avx512(FlSuperposition sum, const FlImage *result);

enum { FL_SUPERPOSE_PIECE = 4 * FL_SLACK };

static FL_ALWAYS_INLINE void add_scaled(float *restrict totals, const uint8_t *restrict levels,
                                        float weight, int count)
{
    for (int i = 0; i < count; i++)
        totals[i] += weight * (float)levels[i];
}

static FL_ALWAYS_INLINE void superpose_piece(FlSuperposition sum, int channel, int y, int x,
                                             int count, uint8_t *restrict out)
{
    _Alignas(FL_SLACK) float totals[FL_SUPERPOSE_PIECE];
    const uint8_t *first = fl_image_row(&sum.images[0], channel, y) + x;
    if (sum.fades) {
        const uint8_t *second = fl_image_row(&sum.images[1], channel, y) + x;
        for (int i = 0; i < count; i++)
            totals[i] = FL_PILLOW_MULTIPLY_ADD(sum.weights[0], (float)(second[i] - first[i]),
                                               (float)first[i]);
    } else {
        for (int i = 0; i < count; i++)
            totals[i] = sum.weights[0] * (float)first[i];
        for (int k = 1; k < sum.count; k++) {
            add_scaled(totals, fl_image_row(&sum.images[k], channel, y) + x, sum.weights[k], count);
            /* gcc would join two rounds into one loop that it then fails to vectorise. */
            __asm__("" ::: "memory");
        }
    }
    for (int i = 0; i < count; i++)
        out[i] = (uint8_t)fl_clamp((int)totals[i], 0, 255);
}

static FL_ALWAYS_INLINE void superpose(FlSuperposition sum, const FlImage *result)
{
    for (int c = 0; c < result->channels; c++) {
        for (int y = 0; y < result->height; y++) {
            for (int x = 0; x < result->width; x += FL_SUPERPOSE_PIECE) {
                /* Going on into the slack spares the loops their tails. */
                int count = fl_round_up(fl_min(result->width - x, FL_SUPERPOSE_PIECE), FL_SLACK);
                superpose_piece(sum, c, y, x, count, fl_image_row(result, c, y) + x);
            }
        }
    }
}

#endif
