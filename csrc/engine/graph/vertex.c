#include "engine/graph/vertex.h"

#include <stdlib.h>

/* Every step weighs the least, so no image is more than 512 steps from a source. */
static const double LEAST_WEIGHT = 1 << 20, MAX_WEIGHT = 512 << 20;

static FlVertex *dead; /* The graph's lock guards this. */

static FlVertex *allocate(int input_count, size_t data_size)
{
    FlVertex *vertex = malloc(sizeof *vertex + input_count * sizeof(FlEdge) + data_size);
    if (vertex)
        *vertex = (FlVertex){.references = 1};
    return vertex;
}

FlVertex *fl_vertex_new_source(FlCanvas canvas, FlOrigin origin, FlKept kept)
{
    FlVertex *vertex = allocate(0, 0);
    if (!vertex) {
        fl_origin_release(&origin);
        fl_block_release(kept.block);
        return NULL;
    }
    vertex->step.out = canvas;
    vertex->origin = origin;
    vertex->kept = kept;
    return vertex;
}

bool fl_vertex_has_room(const FlVertex *vertex)
{
    return vertex->weight < MAX_WEIGHT;
}

static void add_input(FlVertex *vertex, FlVertex *input)
{
    FlEdge *edge = &vertex->inputs[vertex->input_count++];
    *edge = (FlEdge){vertex, fl_vertex_retain(input), input->readers, &input->readers};
    if (edge->next)
        edge->next->link = &edge->next;
    input->readers = edge;
    vertex->weight += input->weight;
}

static void drop_inputs(FlVertex *vertex)
{
    int count = vertex->input_count;
    vertex->input_count = 0;
    for (FlEdge *edge = vertex->inputs; edge < vertex->inputs + count; edge++) {
        *edge->link = edge->next;
        if (edge->next)
            edge->next->link = edge->link;
    }
    for (int i = 0; i < count; i++)
        fl_vertex_release(vertex->inputs[i].to);
}

static double weight_of(const FlStep *step)
{
    if (step->primitive->defers == FL_PENDING_ALL)
        return LEAST_WEIGHT;
    FlCanvas out = step->out;
    return LEAST_WEIGHT + fl_rect_area(fl_whole(out)) * out.channels * fl_canvas_depth(out);
}

/* The step's inputs have their vertices already. */
static FlVertex *copy_step(const FlStep *step)
{
    int input_count = 1 + step->other_count;
    FlVertex *vertex = allocate(input_count, step->data_size);
    if (!vertex)
        return NULL;
    vertex->step = (FlStep){.primitive = step->primitive,
                            .data_size = step->data_size,
                            .reference = step->reference,
                            .in = step->in,
                            .out = step->out};
    memcpy(vertex->step.arg, step->arg, sizeof step->arg);
    if (step->data_size > 0)
        vertex->step.data = memcpy(vertex->inputs + input_count, step->data, step->data_size);
    vertex->weight = weight_of(step);
    add_input(vertex, step->input->vertex);
    for (int i = 0; i < step->other_count; i++)
        add_input(vertex, step->others[i]->vertex);
    return vertex;
}

bool fl_vertex_extend(FlTrace *trace, FlVertex *const *sources, int source_count, FlVertex **views)
{
    FlStep *step = trace->first;
    for (int i = 0; step; step = step->next, i++) {
        step->vertex = i < source_count ? fl_vertex_retain(sources[i]) : copy_step(step);
        if (!step->vertex)
            break;
    }
    for (int i = 0; !step && i < trace->view_count; i++)
        views[i] = fl_vertex_retain(trace->views[i]->vertex);
    for (FlStep *copied = trace->first; copied != step; copied = copied->next)
        fl_vertex_release(copied->vertex);
    return !step;
}

void fl_vertex_keep(FlVertex *vertex, FlKept kept)
{
    FlKept spare = kept;
    if (!fl_rect_contains(vertex->kept.rect, kept.rect)) {
        spare = vertex->kept;
        vertex->kept = kept;
    }
    fl_block_release(spare.block);
    if (fl_rect_contains(vertex->kept.rect, fl_whole(vertex->step.out))) {
        vertex->weight = 0;
        drop_inputs(vertex);
    }
}

FlVertex *fl_vertex_retain(FlVertex *vertex)
{
    vertex->references++;
    return vertex;
}

void fl_vertex_release(FlVertex *vertex)
{
    if (--vertex->references > 0)
        return;
    drop_inputs(vertex);
    vertex->next_dead = dead;
    dead = vertex;
}

FlVertex *fl_vertex_take_dead(void)
{
    FlVertex *list = dead;
    dead = NULL;
    return list;
}

void fl_vertex_free_dead(FlVertex *list)
{
    while (list) {
        FlVertex *vertex = list;
        list = vertex->next_dead;
        fl_origin_release(&vertex->origin);
        fl_block_release(vertex->kept.block);
        free(vertex);
    }
}
