/* Resizes as each reference library does, for any window of the output. */
#ifndef FL_OPS_KERNELS_RESIZE_H
#define FL_OPS_KERNELS_RESIZE_H

#include "base/image.h"
#include "base/status.h"

/* The order of both enums is shared with fastloader/transforms/_interpolation.py. */
typedef enum FlFilter {
    FL_FILTER_NEAREST,
    FL_FILTER_NEAREST_EXACT, /* It differs from nearest on tensors only. */
    FL_FILTER_BILINEAR,
    FL_FILTER_BICUBIC,
    FL_FILTER_LANCZOS,
    FL_FILTER_BOX,     /* Only Pillow has it. */
    FL_FILTER_HAMMING, /* Only Pillow has it. */
} FlFilter;

typedef enum FlResizeDialect {
    FL_RESIZE_PILLOW, /* It equals Image.resize bit for bit, and always antialiases. */
    /* It equals interpolate() on uint8, as torchvision v2 calls it, bit for bit. */
    FL_RESIZE_TORCH_UINT8,
    /* It follows interpolate() on float32, and rounds uint8 back as v1 does. With antialiasing, its
     * bilinear and bicubic filters equal those of torch's builds for x86 bit for bit. */
    FL_RESIZE_TORCH_FLOAT,
    /* It follows tf.image.resize(antialias=False), rounded and clamped to uint8. */
    FL_RESIZE_TENSORFLOW,
    FL_RESIZE_DIALECTS,
} FlResizeDialect;

typedef struct FlResizeAxis {
    int in_size, out_size;
    /* This is the part of the input that the output spans, like Pillow's `box`. It is 0 to in_size,
     * except with the Pillow dialect. */
    double start, end;
} FlResizeAxis;

typedef struct FlResize {
    FlResizeDialect dialect;
    FlFilter filter;
    bool antialias;
    FlResizeAxis x, y;
} FlResize;

/* Pillow's releases differ in which axis they resize first, and so in rounding. Names the one that
 * FL_RESIZE_PILLOW follows, for the whole process; until then it is the newest. */
void fl_resize_follow_pillow(int major, int minor);
/* Returns a number for the rule that FL_RESIZE_PILLOW now follows. */
int fl_resize_pillow_rule(void);

/* Returns the part of the input that a non-empty `window` of the output depends on. */
FlRect fl_resize_source(const FlResize *resize, FlRect window);

/* Computes `window` of the output into a fresh image; `source` is exactly fl_resize_source of it.
 * The nearest filters copy values of either depth; else depth 4 needs FL_RESIZE_TORCH_FLOAT. */
FlStatus fl_resize(const FlResize *resize, const FlImage *source, FlRect window, FlArena *arena,
                   FlImage *result);

#endif
