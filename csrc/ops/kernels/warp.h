/* Affine and projective maps, as each reference library computes them, for any window of the
 * output. */
#ifndef FL_OPS_KERNELS_WARP_H
#define FL_OPS_KERNELS_WARP_H

#include "ops/kernels/resize.h"

typedef enum FlWarpDialect {
    FL_WARP_PILLOW,   /* Image.transform, bit for bit; at depth 4 only nearest */
    FL_WARP_TORCH_V1, /* grid_sample in float32, nearest or bilinear */
    FL_WARP_TORCH_V2, /* differs in how it blends the fill in */
} FlWarpDialect;

typedef struct FlWarp {
    FlWarpDialect dialect;
    FlFilter filter;
    /* From output to input, in rows of three; the last two count only if `projective`. Both count
     * from the image's corner, but from its middle in torch's affine maps. */
    double matrix[8];
    bool projective;
    bool fuses; /* torch's BLAS adds the second product of a position without rounding it */
    int in_width, in_height, out_width, out_height;
    uint32_t fill_bits[FL_MAX_CHANNELS]; /* a pixel that shows nothing of the input */
    bool blends_fill;                    /* torch's bilinear edges fade to `fill`, not to zero */
    float fill[FL_MAX_CHANNELS];
} FlWarp;

/* The part of the input that the `wanted` part of the output needs. Never empty. */
FlRect fl_warp_source(const FlWarp *warp, FlRect wanted);

/* `source` holds that part. The result is allocated in the arena. */
FlStatus fl_warp(const FlWarp *warp, const FlImage *source, FlRect wanted, FlArena *arena,
                 FlImage *result);

#endif
