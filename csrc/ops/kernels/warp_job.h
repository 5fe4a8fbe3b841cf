/* What warp.c prepares for the kernels of each instruction level. */
#ifndef FL_OPS_KERNELS_WARP_JOB_H
#define FL_OPS_KERNELS_WARP_JOB_H

#include "base/cpu.h"
#include "ops/kernels/warp.h"

/* The output is made in patches: small enough to see few rows of the source at any angle. */
enum { FL_PATCH_WIDTH = 32, FL_PATCH_HEIGHT = 4, FL_PATCH = FL_PATCH_WIDTH * FL_PATCH_HEIGHT };
/* An interpolated source has this many pixels added on each side, so no tap is ever clamped. */
enum { FL_WARP_BORDER = 2 };

/* How positions in the source are computed. Pillow has three ways, which round differently. */
typedef enum FlWarpMethod {
    FL_WARP_FIXED,   /* Pillow, nearest: 16.16 fixed point */
    FL_WARP_STEPPED, /* Pillow, nearest: doubles, added up from pixel to pixel */
    FL_WARP_DIRECT,  /* Pillow: doubles */
    FL_WARP_GRID,    /* torch: floats from -1 to 1 */
} FlWarpMethod;

typedef struct FlWarpJob {
    const FlWarp *warp;
    FlWarpMethod method;
    FlFilter filter;   /* nearest wherever that gives the same */
    uint32_t fixed[6]; /* the matrix, for FL_WARP_FIXED */
    float grid[8];     /* for FL_WARP_GRID */
    bool fuses;        /* as in FlWarp */
    /* Whether positions may fall between columns, and between rows. A shear spares one. */
    bool blends_columns, blends_rows;
    /* The part of the input that `source` holds. What lies outside it counts as outside the image,
     * which no wanted pixel can tell, and which keeps every read in bounds. */
    FlRect held;
    FlImage source;
    FlRect wanted;
    FlImage result; /* with room for whole patches */
} FlWarpJob;

/* A pixel of the source for each one of a patch, or -1 in both where there is none. */
typedef struct FlWarpSpots {
    _Alignas(64) int32_t x[FL_PATCH], y[FL_PATCH];
} FlWarpSpots;

/* For each spot, in up to four rows from it downwards, the four bytes that start at its column. */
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
#endif

#endif
