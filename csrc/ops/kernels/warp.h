/* Applies affine and projective maps as each reference library does, for any window of the
 * output. */
#ifndef FL_OPS_KERNELS_WARP_H
#define FL_OPS_KERNELS_WARP_H

#include "ops/kernels/resize.h"

typedef enum FlWarpDialect {
    FL_WARP_PILLOW,   /* It equals Image.transform bit for bit. At depth 4 it is only nearest. */
    FL_WARP_TORCH_V1, /* It follows grid_sample in float32, nearest or bilinear. */
    FL_WARP_TORCH_V2, /* It differs in how it blends the fill in. */
} FlWarpDialect;

typedef struct FlWarp {
    FlWarpDialect dialect;
    FlFilter filter;
    /* It maps the output to the input, in rows of three; the last two count only if `projective`.
     * Both count from the image's corner, but from its middle in torch's affine maps. */
    double matrix[8];
    bool projective;
    bool fuses; /* torch's BLAS adds the second product of a position without rounding it. */
    int in_width, in_height, out_width, out_height;
    uint32_t fill_bits[FL_MAX_CHANNELS]; /* A pixel that shows nothing of the input gets this. */
    bool blends_fill;                    /* torch's bilinear edges fade to `fill`, not to zero. */
    float fill[FL_MAX_CHANNELS];
} FlWarp;

/* Returns the part of the input that the `wanted` part of the output needs. It is never empty. */
FlRect fl_warp_source(const FlWarp *warp, FlRect wanted);

/* `source` holds that part. The result is allocated in the arena. */
FlStatus fl_warp(const FlWarp *warp, const FlImage *source, FlRect wanted, FlArena *arena,
                 FlImage *result);

#endif
