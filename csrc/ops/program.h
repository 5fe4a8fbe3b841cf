/* A program is an immutable tree of transforms. Drawing it for one sample gives a trace. */
#ifndef FL_OPS_PROGRAM_H
#define FL_OPS_PROGRAM_H

#include "ops/random.h"
#include "ops/trace.h"

enum { FL_NODE_ARGS = 24 };

typedef struct FlNode FlNode;
typedef struct FlDraw FlDraw;

typedef struct FlOp {
    const char *name;
    const char *params; /* It names the node's arguments, separated by spaces. */
    bool is_random;
    bool makes_views;
    /* It only maps values to floats, which is next to free in the last pass. */
    bool only_maps_values;
    /* Draws the parameters and adds steps. Arguments were validated in Python. */
    void (*draw)(const FlNode *node, FlDraw *draw);
    struct FlOp *next; /* This links the registry. */
} FlOp;

struct FlNode {
    const FlOp *op;
    double arg[FL_NODE_ARGS];
    double *list; /* It is an argument of any length. */
    int list_length;
    FlNode *children;
    int child_count;
    FlReference reference;
    /* It counts only the program's random nodes, so that fixed ones shift no draw. */
    uint64_t place;
    int head_length; /* Only the root has it; see ops/head.h. */
};

/* Defines an operation and makes it known by name. */
#define FL_OP(identifier, ...)                                                                     \
    static FlOp identifier##_op = {.name = #identifier, __VA_ARGS__};                              \
    __attribute__((constructor)) static void register_##identifier(void)                           \
    {                                                                                              \
        fl_op_register(&identifier##_op);                                                          \
    }

void fl_op_register(FlOp *op);
const FlOp *fl_op_find(const char *name);

/* Sets each `place`, and `head_length`. This is the last step of building a program. */
void fl_program_number(FlNode *root);
/* Frees what hangs from the node, all of it from malloc, even in a half-built tree. */
void fl_node_clear(FlNode *node);

struct FlDraw {
    FlArena *arena;
    FlRandom random;
    FlTrace *trace;        /* New steps follow each of its views. */
    FlCanvas canvas;       /* This is the first view's, after the last step. */
    FlReference reference; /* This belongs to the node that is drawing. */
    FlStatus status;       /* Once it is not FL_OK, no more steps are added. */
};

/* Says what a sample looks like before its first transform. */
typedef struct FlSampleShape {
    FlCanvas canvas;
    bool has_mask;
    const float *boxes;
    int box_count;
} FlSampleShape;

/* Makes a trace in the arena. */
FlStatus fl_program_draw(const FlNode *root, const FlSampleShape *shape, FlRandom random,
                         FlArena *arena, FlTrace *trace);

/* Starts a trace in the arena with its sources, for steps to be added to. */
FlDraw fl_draw_begin(const FlSampleShape *shape, FlRandom random, FlArena *arena, FlTrace *trace);

/* Adds a further source, which steps can take among their `others`. */
void fl_draw_source(FlDraw *draw, FlCanvas canvas);

void fl_draw_node(const FlNode *node, FlDraw *draw);
void fl_draw_children(const FlNode *node, FlDraw *draw);

/* Adds a step to every view, and moves the mask and the boxes with it. */
void fl_draw_step(FlDraw *draw, const FlPrimitive *primitive, const double args[FL_STEP_ARGS]);
#define FL_DRAW_STEP(draw, primitive, ...)                                                         \
    fl_draw_step(draw, primitive, (const double[FL_STEP_ARGS]){__VA_ARGS__})

/* Gives the steps that were just added their `data`, which must outlive the trace. */
void fl_draw_attach(FlDraw *draw, const void *data, size_t size);
/* Gives the step that was just added to the only view its further inputs. */
void fl_draw_join(FlDraw *draw, FlStep *const *others, int count);

/* Makes these steps, in arena memory, the views that the next steps follow. */
void fl_draw_set_views(FlDraw *draw, FlStep **views, int count);

/* Returns arena memory, or else fails the draw and returns NULL. */
void *fl_draw_alloc(FlDraw *draw, size_t size);

/* Reports that the sample does not fit the transform. Users see a ValueError. */
__attribute__((format(printf, 2, 3))) void fl_draw_fail(FlDraw *draw, const char *format, ...);

#endif
