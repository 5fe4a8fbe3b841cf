/* A trace is what happens to one sample, as primitive steps with concrete parameters.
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

/* A canvas is the whole image between two steps, of which only a part may ever be computed. */
typedef struct FlCanvas {
    int width, height, channels;
    FlDType dtype;
} FlCanvas;

/* Says which library's arithmetic a step follows. */
typedef struct FlReference {
    int version;    /* It is 1 or 2, for torchvision's v1 or v2 transforms. */
    bool on_tensor; /* Otherwise the step works as on a PIL image. */
} FlReference;

/* Boxes are XYXY, in pixels of the current canvas. */
typedef struct FlBoxes {
    float (*corners)[4];
    int *origin; /* This is each box's row in the record, for the labels of those that survive. */
    int count;
} FlBoxes;

typedef struct FlStep FlStep;

/* Only `name`, `params` and `run` are required. */
typedef struct FlPrimitive {
    const char *name;
    const char *params; /* It names the step's arguments, separated by spaces. */
    unsigned defers;    /* `run` can take an input with this FlPending work still undone. */
    bool moves_pixels;  /* If it does, a mask gets a twin step, with `on_mask` set. */

    /* Returns the result's canvas, which by default is the input's. */
    FlCanvas (*canvas)(const FlStep *step);
    /* Returns the part of each input that a non-empty part of the result needs, by default the same
     * part. */
    FlRect (*source)(const FlStep *step, FlRect wanted);
    /* Does the same for the `others`, where that differs. The part may be empty. */
    FlRect (*other_source)(const FlStep *step, FlRect wanted);
    /* Turns the first input's `source` rectangle into the `wanted` one of the result. Pixels that
     * it was given may be shared, and are never written. */
    FlStatus (*run)(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile);
    void (*move_boxes)(const FlStep *step, FlBoxes *boxes);
} FlPrimitive;

struct FlStep {
    /* It is NULL in a source, which is the decoded or cached image or mask. */
    const FlPrimitive *primitive;
    double arg[FL_STEP_ARGS];
    const void *data; /* It borrows an argument that is no number, such as a table. */
    size_t data_size;
    FlReference reference;
    bool on_mask;
    FlCanvas in, out;
    FlStep *input;
    FlStep **others; /* These are further inputs, read with fl_step_result. */
    int other_count;

    /* These link the steps in order of drawing, which puts inputs first. */
    FlStep *previous, *next;
    /* Later steps need this part of the result. It is empty if the step is unused. */
    FlRect needed;
    int uses;                /* This many steps and outputs read the result. */
    struct FlVertex *vertex; /* In a trace of engine/graph, the step stands for this. */
    FlTile tile;             /* It holds the needed part once the step has run. */
};

typedef struct FlTrace {
    FlStep *first, *last;
    FlStep *image_source, *mask_source;
    FlStep *head, *mask_head; /* These are the last steps of the program's head, or the sources. */
    FlStep **views;           /* This has the last step of each view. */
    int view_count;
    FlStep *mask; /* This is the mask's last step, or NULL. */
    FlBoxes boxes;
    char message[FL_MESSAGE_SIZE]; /* This is why it is FL_INVALID. */
} FlTrace;

static inline FlRect fl_whole(FlCanvas canvas)
{
    return (FlRect){0, 0, canvas.width, canvas.height};
}

static inline bool fl_same_canvas(FlCanvas a, FlCanvas b)
{
    return a.width == b.width && a.height == b.height && a.channels == b.channels &&
           a.dtype == b.dtype;
}

/* Returns the bytes of one value, once no table is pending. */
static inline int fl_canvas_depth(FlCanvas canvas)
{
    return canvas.dtype == FL_UINT8 ? 1 : 4;
}

/* This is a `source` for primitives that look at the whole input. */
FlRect fl_whole_input(const FlStep *step, FlRect wanted);

/* Widens `rect` by `x` and `y` pixels within the input, for a `source` that looks at neighbours. */
FlRect fl_with_margins(const FlStep *step, FlRect rect, int x, int y);
/* This is a `run` for primitives whose result is their source rectangle. */
FlStatus fl_run_nothing(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile);

/* Returns a part of what an earlier step computed. */
FlTile fl_step_result(const FlStep *step, FlRect rect);

/* Returns the part of an input that the `wanted` part of the result needs. Input 0 is the first,
 * and the `others` follow. Only their parts can be empty. */
FlRect fl_step_source(const FlStep *step, int input, FlRect wanted);

/* Adds a reader of this part of the step's result. */
void fl_step_require(FlStep *step, FlRect rect);
/* Requires of the step's inputs what its `needed` part depends on. */
void fl_step_require_inputs(FlStep *step);

/* Maps the outputs back to set every step's `needed`, down to the sources. */
void fl_trace_map_regions(FlTrace *trace);

/* Runs every step, once the sources' tiles hold their `needed` pixels. */
FlStatus fl_trace_run(FlTrace *trace, FlArena *arena);

#endif
