/* A trace: what happens to one sample, as primitive steps with concrete parameters.
 *
 * Each step names the steps whose results it takes, so views that share a beginning compute it
 * once. Steps are at the level of torchvision's functions, through which verify() replays them. */
#ifndef FL_OPS_TRACE_H
#define FL_OPS_TRACE_H

#include "base/dtype.h"
#include "base/image.h"
#include "base/status.h"
#include "ops/tile.h"

enum { FL_STEP_ARGS = 16, FL_MESSAGE_SIZE = 160 };

/* The whole image between two steps, of which only a part may ever be computed. */
typedef struct FlCanvas {
    int width, height, channels;
    FlDType dtype;
} FlCanvas;

/* Whose arithmetic a step follows. */
typedef struct FlReference {
    int version;    /* of torchvision's transforms: 1 or 2 */
    bool on_tensor; /* rather than on a PIL image */
} FlReference;

/* XYXY, in pixels of the current canvas. */
typedef struct FlBoxes {
    float (*corners)[4];
    int *origin; /* each box's row in the record, for the labels of those that survive */
    int count;
} FlBoxes;

typedef struct FlStep FlStep;

/* Only `name`, `params` and `run` are required. */
typedef struct FlPrimitive {
    const char *name;
    const char *params; /* names of the step's arguments, separated by spaces */
    unsigned defers;    /* FlPending: the work that `run` can take undone */
    bool moves_pixels;  /* so masks get a twin step, with `on_mask` set */

    /* The result's canvas. Default: the input's. */
    FlCanvas (*canvas)(const FlStep *step);
    /* The part of each input that a non-empty part of the result needs. Default: the same. */
    FlRect (*source)(const FlStep *step, FlRect wanted);
    /* Turns the first input's `source` rectangle into the `wanted` one of the result. Pixels that
     * it was given may be shared, and are never written. */
    FlStatus (*run)(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile);
    void (*move_boxes)(const FlStep *step, FlBoxes *boxes);
} FlPrimitive;

struct FlStep {
    const FlPrimitive *primitive; /* NULL in a source: the decoded or cached image or mask */
    double arg[FL_STEP_ARGS];
    FlReference reference;
    bool on_mask;
    FlCanvas in, out;
    FlStep *input;
    FlStep **others; /* further inputs on the same canvas, read with fl_step_result */
    int other_count;

    FlStep *previous, *next; /* in order of drawing, which puts inputs first */
    FlRect needed;           /* of the result, by all later steps; empty if it is unused */
    FlTile tile;             /* that part, once run */
};

typedef struct FlTrace {
    FlStep *first, *last;
    FlStep *image_source, *mask_source;
    FlStep *head, *mask_head; /* the last steps of the program's head, or the sources */
    FlStep **views;           /* the last step of each */
    int view_count;
    FlStep *mask; /* likewise, or NULL */
    FlBoxes boxes;
    char message[FL_MESSAGE_SIZE]; /* why it is FL_INVALID */
} FlTrace;

static inline FlRect fl_whole(FlCanvas canvas)
{
    return (FlRect){0, 0, canvas.width, canvas.height};
}

/* Bytes a value, once no table is pending. */
static inline int fl_canvas_depth(FlCanvas canvas)
{
    return canvas.dtype == FL_UINT8 ? 1 : 4;
}

/* A `source` for primitives that look at the whole input. */
FlRect fl_whole_input(const FlStep *step, FlRect wanted);

/* For the `source` of one that looks `x` and `y` pixels around, as far as the input goes. */
FlRect fl_with_margins(const FlStep *step, FlRect rect, int x, int y);
/* A `run` for primitives whose result is their source rectangle. */
FlStatus fl_run_nothing(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile);

/* A part of what an earlier step computed. */
FlTile fl_step_result(const FlStep *step, FlRect rect);

/* Maps the outputs back to set every step's `needed`, down to the sources. */
void fl_trace_map_regions(FlTrace *trace);

/* Runs every step, once the sources' tiles hold their `needed` pixels. */
FlStatus fl_trace_run(FlTrace *trace, FlArena *arena);

#endif
