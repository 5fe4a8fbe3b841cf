/* Declares whole-image passes that move or look up values. Each `result` is fresh from
 * fl_image_alloc, with the size and channels of `source`. */
#ifndef FL_OPS_KERNELS_ROWS_H
#define FL_OPS_KERNELS_ROWS_H

#include "base/image.h"
#include "ops/kernels/emit.h"

typedef struct FlLevelTable {
    uint8_t level[FL_MAX_CHANNELS][256];
} FlLevelTable;

/* Mirrors an image of either depth, so that left becomes right. */
void fl_mirror(const FlImage *source, const FlImage *result);

/* Maps uint8 to uint8. */
void fl_look_up_levels(const FlImage *source, const FlLevelTable *table, const FlImage *result);

/* Maps uint8 to float32. */
void fl_look_up_values(const FlImage *source, const FlValueTable *table, const FlImage *result);

#endif
