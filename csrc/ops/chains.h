/* Builds chains of steps that start from one image and are then mixed, as in AugMix. The sample has
 * one view, of uint8. */
#ifndef FL_OPS_CHAINS_H
#define FL_OPS_CHAINS_H

#include "ops/program.h"

/* A step can hold this many weights. fastloader/transforms/_policies/_chains.py has the same
 * limit. */
enum { FL_MAX_SUMMANDS = FL_STEP_ARGS };

/* Returns the last step so far. */
static inline FlStep *fl_chain_end(const FlDraw *draw)
{
    return draw->trace->views[0];
}

/* The next step follows `step`, whose canvas is the current one. */
static inline void fl_chain_from(FlDraw *draw, FlStep *step)
{
    draw->trace->views[0] = step;
}

/* The chain goes on from the weighted sum of these steps' results. */
void fl_draw_weighted_sum(FlDraw *draw, FlStep *const *summands, const double *weights, int count);

/* The chain goes on from Image.blend(from, to, weight). */
void fl_draw_cross_fade(FlDraw *draw, FlStep *from, FlStep *to, double weight);

#endif
