/* Applies MixUp and CutMix to a whole batch, in place. Each image takes from the one before it, and
 * the first from the last. */
#ifndef FL_OPS_KERNELS_MIX_H
#define FL_OPS_KERNELS_MIX_H

#include "base/dtype.h"
#include "base/image.h"

/* The order is shared with fastloader/transforms/_mixing.py. */
typedef enum FlMixKind { FL_MIX_NONE, FL_MIX_BLEND, FL_MIX_PATCH } FlMixKind;

typedef struct FlMix {
    FlMixKind kind;
    double own_share; /* It applies to a blend, which needs floats. */
    FlRect patch;     /* It is inside the image. */
} FlMix;

typedef struct FlImageStack {
    void *data;
    int count, channels, height, width;
    FlDType dtype;
    bool interleaved;
} FlImageStack;

void fl_mix(const FlMix *mix, FlImageStack images);

/* Blends a multiple of 8 float16 values, which compilers do not vectorise. `before` gets the old
 * `values`. */
void fl_blend_float16_avx2(uint16_t *values, uint16_t *before, size_t count, float own,
                           float other);
void fl_blend_float16_neon(uint16_t *values, uint16_t *before, size_t count, float own,
                           float other);

#endif
