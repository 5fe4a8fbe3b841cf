#include "engine/graph/computation.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

#include "ops/chains.h"

struct FlTask {
    FlStep step; /* It holds a reference to its vertex. */
    FlStep *others[FL_MAX_SUMMANDS];
    FlBlock *reused; /* It holds the kept pixels that the step's tile shows. */
    bool keeps;
    FlKept kept; /* The run makes this for the vertex. */
};

static uint64_t visits; /* The graph's lock guards this. */

/* Gives each vertex that this one depends on a place, inputs first. Returns the next free one. */
static int place_from(FlVertex *vertex, int place)
{
    if (vertex->visit == visits)
        return place;
    vertex->visit = visits;
    for (int i = 0; i < vertex->input_count; i++)
        place = place_from(vertex->inputs[i].to, place);
    vertex->place = place;
    return place + 1;
}

static FlStep *step_for(FlVertex *vertex, FlTask *tasks)
{
    FlTask *task = &tasks[vertex->place];
    FlStep *step = &task->step;
    if (step->vertex)
        return step;
    *step = vertex->step;
    step->vertex = fl_vertex_retain(vertex);
    step->others = task->others;
    for (int i = 0; i < vertex->input_count; i++)
        *(i == 0 ? &step->input : &step->others[step->other_count++]) =
            step_for(vertex->inputs[i].to, tasks);
    return step;
}

/* Says what images that are still to be computed need of a vertex. */
typedef struct Demand {
    FlRect rect;
    double pixels; /* They would make this many if each took its own part. */
} Demand;

static Demand demand_on(const FlVertex *vertex);

/* An image that no step reads is taken to be wanted whole, unless it has been computed. */
static FlRect wanted_of(const FlVertex *vertex)
{
    FlRect wanted = {0};
    if (vertex->readers)
        wanted = demand_on(vertex).rect;
    else if (vertex->pixels_made == 0)
        wanted = fl_whole(vertex->step.out);
    return fl_rect_contains(vertex->kept.rect, wanted) ? (FlRect){0} : wanted;
}

/* Leaves out the readers that this computation runs, which answer for their own readers. */
static Demand demand_on(const FlVertex *vertex)
{
    Demand demand = {0};
    for (const FlEdge *edge = vertex->readers; edge; edge = edge->next) {
        FlRect wanted = edge->from->visit == visits ? (FlRect){0} : wanted_of(edge->from);
        if (fl_rect_is_empty(wanted))
            continue;
        FlRect source = fl_step_source(&edge->from->step, (int)(edge - edge->from->inputs), wanted);
        demand.rect = fl_rect_union(demand.rect, source);
        demand.pixels += fl_rect_area(source);
    }
    return demand;
}

/* Pixels in memory and plain colours are as cheap to read again as kept pixels are. */
static bool is_free(const FlVertex *vertex)
{
    return !vertex->step.primitive && vertex->origin.field.kind != FL_FIELD_BYTES;
}

/* Widens the step to what waiting images need, unless their parts lie far apart. */
static bool serve_others(FlStep *step)
{
    Demand demand = demand_on(step->vertex);
    FlRect both = fl_rect_union(step->needed, demand.rect);
    if (demand.pixels == 0 || fl_rect_area(both) > 2 * (demand.pixels + fl_rect_area(step->needed)))
        return false;
    step->needed = both;
    return true;
}

/* An image that the user's code holds and reads again and again, as for one patch after another,
 * is kept whole once that has cost about half as much as keeping it would have. */
static bool serve_later_calls(FlStep *step)
{
    const FlVertex *vertex = step->vertex;
    FlRect whole = fl_whole(step->out);
    if (vertex->pixels_made == 0 || (vertex->handles == 0 && step->primitive) ||
        2 * (vertex->pixels_made + fl_rect_area(step->needed)) < fl_rect_area(whole))
        return false;
    step->needed = whole;
    return true;
}

static void reuse(FlTask *task, const FlKept *kept)
{
    task->reused = fl_block_retain(kept->block);
    task->step.primitive = NULL;
    task->step.tile = fl_tile_part(&kept->tile, kept->rect, task->step.needed);
    task->keeps = false;
}

static void map_regions(FlComputation *computation, bool keeps_earlier)
{
    bool serves_later_calls = false; /* A step that does spares those before it. */
    for (int i = computation->task_count - 1; i >= 0; i--) {
        FlTask *task = &computation->tasks[i];
        FlStep *step = &task->step;
        FlVertex *vertex = step->vertex;
        if (fl_rect_is_empty(step->needed))
            continue;
        if (fl_rect_contains(vertex->kept.rect, step->needed)) {
            reuse(task, &vertex->kept);
            continue;
        }
        if (keeps_earlier && !task->keeps && vertex->handles > 0) {
            task->keeps = !is_free(vertex);
            keeps_earlier = false;
        }
        if (!task->keeps && !is_free(vertex) && !serves_later_calls)
            task->keeps = serve_later_calls(step);
        serves_later_calls |= task->keeps;
        if (!task->keeps && !is_free(vertex))
            task->keeps = serve_others(step);
        step->uses += task->keeps;
        vertex->pixels_made += fmax(fl_rect_area(step->needed), vertex->origin.least_read);
        fl_step_require_inputs(step);
    }
}

bool fl_computation_begin(FlComputation *computation, FlVertex *vertex, bool keeps)
{
    visits++;
    int count = place_from(vertex, 0);
    assert(count > 0 && vertex->place == count - 1);
    FlTask *tasks = calloc(count, sizeof *tasks);
    *computation = (FlComputation){.tasks = tasks, .task_count = tasks ? count : 0};
    if (!tasks)
        return false;
    FlStep *last = step_for(vertex, tasks);
    computation->trace.first = &tasks[0].step;
    for (int i = 1; i < count; i++)
        tasks[i - 1].step.next = &tasks[i].step;
    tasks[count - 1].keeps = keeps;
    fl_step_require(last, fl_whole(last->out));
    map_regions(computation, keeps);
    return true;
}

static FlStatus read_sources(FlComputation *computation)
{
    for (int i = 0; i < computation->task_count; i++) {
        FlStep *step = &computation->tasks[i].step;
        if (step->primitive || computation->tasks[i].reused || fl_rect_is_empty(step->needed))
            continue;
        FlStatus status = fl_origin_read(&step->vertex->origin, step->out, step->needed,
                                         computation->scratch, &step->tile.image);
        if (status == FL_DECLINED)
            computation->declined = step->vertex;
        if (status != FL_OK)
            return status;
    }
    return FL_OK;
}

FlStatus fl_computation_run(FlComputation *computation, FlPool *pool)
{
    computation->scratch = fl_scratch();
    FlStatus status = computation->scratch ? read_sources(computation) : FL_NO_MEMORY;
    if (status == FL_OK)
        status = fl_trace_run(&computation->trace, &computation->scratch->arena);
    for (int i = 0; status == FL_OK && i < computation->task_count; i++) {
        FlTask *task = &computation->tasks[i];
        if (task->keeps && !fl_keep(&task->step.tile, task->step.needed, pool, &task->kept))
            status = FL_NO_MEMORY;
    }
    computation->result = computation->tasks[computation->task_count - 1].step.tile;
    return status;
}

void fl_computation_end(FlComputation *computation)
{
    for (int i = 0; i < computation->task_count; i++) {
        FlTask *task = &computation->tasks[i];
        if (task->kept.block)
            fl_vertex_keep(task->step.vertex, task->kept);
        fl_block_release(task->reused);
    }
    for (int i = 0; i < computation->task_count; i++)
        fl_vertex_release(computation->tasks[i].step.vertex);
    free(computation->tasks);
}
