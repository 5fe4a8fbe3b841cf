#include "ops/program.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ops/head.h"

static FlOp *registry; /* It is written only while the library loads. */

void fl_op_register(FlOp *op)
{
    op->next = registry;
    registry = op;
}

const FlOp *fl_op_find(const char *name)
{
    const FlOp *op = registry;
    while (op && strcmp(op->name, name) != 0)
        op = op->next;
    return op;
}

static uint64_t number_from(FlNode *node, uint64_t place)
{
    if (node->op->is_random)
        node->place = place++;
    for (int i = 0; i < node->child_count; i++)
        place = number_from(&node->children[i], place);
    return place;
}

void fl_program_number(FlNode *root)
{
    number_from(root, 0);
    root->head_length = fl_head_length(root);
}

void fl_node_clear(FlNode *node)
{
    for (int i = 0; i < node->child_count; i++)
        fl_node_clear(&node->children[i]);
    free(node->children);
    free(node->list);
    *node = (FlNode){0};
}

void *fl_draw_alloc(FlDraw *draw, size_t size)
{
    void *memory = draw->status == FL_OK ? fl_arena_alloc(draw->arena, size) : NULL;
    if (!memory && draw->status == FL_OK)
        draw->status = FL_NO_MEMORY;
    return memory;
}

void fl_draw_fail(FlDraw *draw, const char *format, ...)
{
    if (draw->status != FL_OK)
        return;
    draw->status = FL_INVALID;
    va_list args;
    va_start(args, format);
    vsnprintf(draw->trace->message, sizeof draw->trace->message, format, args);
    va_end(args);
}

static FlStep *append(FlDraw *draw)
{
    FlTrace *trace = draw->trace;
    FlStep *step = fl_draw_alloc(draw, sizeof *step);
    if (!step)
        return NULL;
    *step = (FlStep){.previous = trace->last, .reference = draw->reference};
    *(trace->last ? &trace->last->next : &trace->first) = step;
    trace->last = step;
    return step;
}

void fl_draw_source(FlDraw *draw, FlCanvas canvas)
{
    FlStep *source = append(draw);
    if (source)
        source->out = canvas;
}

/* Returns the new step, or `input` again if the draw failed. */
static FlStep *follow(FlDraw *draw, FlStep *input, const FlPrimitive *primitive, const double *args)
{
    FlStep *step = append(draw);
    if (!step)
        return input;
    step->primitive = primitive;
    memcpy(step->arg, args, sizeof step->arg);
    step->input = input;
    step->on_mask = input->on_mask;
    step->in = input->out;
    step->out = primitive->canvas ? primitive->canvas(step) : step->in;
    int width = step->out.width, height = step->out.height;
    if (width < 1 || height < 1 || width > FL_MAX_SIDE || height > FL_MAX_SIDE) {
        fl_draw_fail(draw, "%s would turn a %dx%d image into a %dx%d one", primitive->name,
                     step->in.width, step->in.height, width, height);
        return input;
    }
    return step;
}

void fl_draw_step(FlDraw *draw, const FlPrimitive *primitive, const double args[FL_STEP_ARGS])
{
    FlTrace *trace = draw->trace;
    if (trace->mask && primitive->moves_pixels)
        trace->mask = follow(draw, trace->mask, primitive, args);
    for (int i = 0; i < trace->view_count; i++)
        trace->views[i] = follow(draw, trace->views[i], primitive, args);
    draw->canvas = trace->views[0]->out;
    if (draw->status == FL_OK && primitive->move_boxes && trace->boxes.count > 0)
        primitive->move_boxes(trace->views[0], &trace->boxes);
}

void fl_draw_attach(FlDraw *draw, const void *data, size_t size)
{
    for (int i = 0; draw->status == FL_OK && i < draw->trace->view_count; i++) {
        draw->trace->views[i]->data = data;
        draw->trace->views[i]->data_size = size;
    }
}

void fl_draw_join(FlDraw *draw, FlStep *const *others, int count)
{
    FlStep **kept = fl_draw_alloc(draw, count * sizeof *kept);
    if (!kept)
        return;
    memcpy(kept, others, count * sizeof *kept);
    draw->trace->views[0]->others = kept;
    draw->trace->views[0]->other_count = count;
}

void fl_draw_set_views(FlDraw *draw, FlStep **views, int count)
{
    draw->trace->views = views;
    draw->trace->view_count = count;
    draw->canvas = views[0]->out;
}

void fl_draw_node(const FlNode *node, FlDraw *draw)
{
    if (draw->status != FL_OK)
        return;
    uint64_t outer_stream = draw->random.stream;
    FlReference outer_reference = draw->reference;
    if (node->op->is_random)
        draw->random.stream = fl_key_with(draw->random.key, node->place);
    draw->reference = node->reference;
    node->op->draw(node, draw);
    draw->random.stream = outer_stream;
    draw->reference = outer_reference;
}

static void end_head(FlTrace *trace)
{
    trace->head = trace->views[0];
    trace->mask_head = trace->mask;
}

void fl_draw_children(const FlNode *node, FlDraw *draw)
{
    for (int i = 0; i < node->child_count; i++) {
        fl_draw_node(&node->children[i], draw);
        if (i + 1 == node->head_length)
            end_head(draw->trace);
    }
}

FL_OP(compose, .params = "", .draw = fl_draw_children)

static void copy_boxes(FlDraw *draw, const float *corners, int count)
{
    FlBoxes *boxes = &draw->trace->boxes;
    boxes->corners = fl_draw_alloc(draw, count * sizeof *boxes->corners);
    boxes->origin = fl_draw_alloc(draw, count * sizeof *boxes->origin);
    if (draw->status != FL_OK)
        return;
    boxes->count = count;
    memcpy(boxes->corners, corners, count * sizeof *boxes->corners);
    for (int i = 0; i < count; i++)
        boxes->origin[i] = i;
}

FlDraw fl_draw_begin(const FlSampleShape *shape, FlRandom random, FlArena *arena, FlTrace *trace)
{
    *trace = (FlTrace){0};
    FlDraw draw = {.arena = arena, .random = random, .trace = trace};
    FlStep **views = fl_draw_alloc(&draw, sizeof(FlStep *));
    FlStep *image = append(&draw);
    FlStep *mask = shape->has_mask ? append(&draw) : NULL;
    if (shape->box_count > 0)
        copy_boxes(&draw, shape->boxes, shape->box_count);
    if (!views || !image || draw.status != FL_OK)
        return draw;

    image->out = shape->canvas;
    views[0] = trace->image_source = image;
    fl_draw_set_views(&draw, views, 1);
    if (mask) {
        mask->on_mask = true;
        mask->out = (FlCanvas){image->out.width, image->out.height, 1, FL_UINT8};
        trace->mask = trace->mask_source = mask;
    }
    end_head(trace);
    return draw;
}

FlStatus fl_program_draw(const FlNode *root, const FlSampleShape *shape, FlRandom random,
                         FlArena *arena, FlTrace *trace)
{
    FlDraw draw = fl_draw_begin(shape, random, arena, trace);
    fl_draw_node(root, &draw);
    return draw.status;
}
