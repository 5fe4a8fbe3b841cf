/* The last pass over an image mirrors, converts and normalises it, and lays it out in the batch. */
#ifndef FL_OPS_KERNELS_EMIT_H
#define FL_OPS_KERNELS_EMIT_H

#include "base/dtype.h"
#include "base/image.h"

/* Holds the value that each uint8 level stands for. Every instruction level, and a GPU, gives the
 * same bytes from the same table, which separate arithmetic would not. */
typedef struct FlValueTable {
    float value[FL_MAX_CHANNELS][256];
} FlValueTable;

typedef struct FlEmitTarget {
    void *data; /* It is dense, aligned to its type only, and without slack. */
    FlDType dtype;
    bool interleaved;  /* If it is set the layout is HWC, and otherwise CHW. */
    bool is_read_next; /* If it is, it should stay in the cache. */
} FlEmitTarget;

/* A uint8 image goes to FL_UINT8 without a table, or to a float type through one. A float32
 * image goes to a float type without a table. Values are rounded to the target's type. */
void fl_emit(const FlImage *image, const FlValueTable *table, bool mirror, FlEmitTarget target);

#endif
