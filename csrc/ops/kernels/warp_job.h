/* Describes what warp.c prepares for the kernels of each instruction level. */
#ifndef FL_OPS_KERNELS_WARP_JOB_H
#define FL_OPS_KERNELS_WARP_JOB_H

#include "base/cpu.h"
#include "ops/kernels/warp.h"

/* The output is made in patches: small enough to see few rows of the source at any angle. */
enum { FL_PATCH_WIDTH = 32, FL_PATCH_HEIGHT = 4, FL_PATCH = FL_PATCH_WIDTH * FL_PATCH_HEIGHT };
/* An interpolated source has this many pixels added on each side, so no tap is ever clamped. */
enum { FL_WARP_BORDER = 2 };

/* Says how positions in the source are computed. Pillow has three ways, which round differently. */
typedef enum FlWarpMethod {
    FL_WARP_FIXED,   /* Pillow's nearest filter uses 16.16 fixed point. */
    FL_WARP_STEPPED, /* Pillow's nearest filter adds up doubles from pixel to pixel. */
    FL_WARP_DIRECT,  /* Pillow computes each position in doubles. */
    FL_WARP_GRID,    /* torch uses floats from -1 to 1. */
} FlWarpMethod;

typedef struct FlWarpJob {
    const FlWarp *warp;
    FlWarpMethod method;
    FlFilter filter;   /* It is nearest wherever that gives the same result. */
    uint32_t fixed[6]; /* This is the matrix, for FL_WARP_FIXED. */
    float grid[8];     /* FL_WARP_GRID uses this. */
    bool fuses;        /* It is as in FlWarp. */
    /* Whether positions may fall between columns, and between rows. A shear spares one. */
    bool blends_columns, blends_rows;
    /* `source` holds this part of the input. What lies outside it counts as outside the image,
     * which no wanted pixel can tell, and which keeps every read in bounds. */
    FlRect held;
    FlImage source;
    FlRect wanted;
    FlImage result; /* It is padded to whole patches. */
} FlWarpJob;

/* A spot is the source pixel for one pixel of a patch. Both coordinates are -1 where there is
 * none. */
typedef struct FlWarpSpots {
    _Alignas(64) int32_t x[FL_PATCH], y[FL_PATCH];
} FlWarpSpots;

/* Holds, for each spot and up to four rows from it downwards, the four bytes that start at its
 * column. */
typedef struct FlWarpTaps {
    _Alignas(64) uint32_t word[FL_MAX_CHANNELS][4][FL_PATCH];
} FlWarpTaps;

/* Writes the source's pixels, or the fill, to the patch at (left, top) of the result. */
void fl_warp_pick(const FlWarpJob *job, const FlWarpSpots *spots, int left, int top);
/* Where there is no spot, every byte is the fill's. */
void fl_warp_fetch(const FlWarpJob *job, const FlWarpSpots *spots, int rows, FlWarpTaps *taps);

#if FL_X86
void fl_warp_patches_avx2(const FlWarpJob *job);
void fl_warp_patches_avx512(const FlWarpJob *job);
#elif FL_ARM
void fl_warp_patches_neon(const FlWarpJob *job);
#endif

#endif
