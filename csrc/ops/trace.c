#include "ops/trace.h"

FlRect fl_whole_input(const FlStep *step, FlRect wanted)
{
    (void)wanted;
    return fl_whole(step->in);
}

FlRect fl_with_margins(const FlStep *step, FlRect rect, int x, int y)
{
    FlRect grown = {rect.x - x, rect.y - y, rect.width + 2 * x, rect.height + 2 * y};
    return fl_rect_intersect(grown, fl_whole(step->in));
}

FlStatus fl_run_nothing(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile)
{
    (void)step, (void)wanted, (void)arena, (void)tile;
    return FL_OK;
}

FlTile fl_step_result(const FlStep *step, FlRect rect)
{
    return fl_tile_part(&step->tile, step->needed, rect);
}

FlRect fl_step_source(const FlStep *step, int input, FlRect wanted)
{
    if (input > 0 && step->primitive->other_source)
        return step->primitive->other_source(step, wanted);
    if (!step->primitive->source)
        return wanted;
    /* A result that is all fill still takes one pixel, so that no tile is ever empty and the
     * file is always checked. */
    FlRect source = step->primitive->source(step, wanted);
    return fl_rect_is_empty(source) ? (FlRect){0, 0, 1, 1} : source;
}

void fl_step_require(FlStep *step, FlRect rect)
{
    step->needed = fl_rect_union(step->needed, rect);
    step->uses++;
}

void fl_step_require_inputs(FlStep *step)
{
    if (!step->primitive || fl_rect_is_empty(step->needed))
        return;
    fl_step_require(step->input, fl_step_source(step, 0, step->needed));
    for (int i = 0; i < step->other_count; i++)
        fl_step_require(step->others[i], fl_step_source(step, i + 1, step->needed));
}

void fl_trace_map_regions(FlTrace *trace)
{
    for (int i = 0; i < trace->view_count; i++)
        fl_step_require(trace->views[i], fl_whole(trace->views[i]->out));
    if (trace->mask)
        fl_step_require(trace->mask, fl_whole(trace->mask->out));
    for (FlStep *step = trace->last; step; step = step->previous)
        fl_step_require_inputs(step);
}

FlStatus fl_trace_run(FlTrace *trace, FlArena *arena)
{
    for (FlStep *step = trace->first; step; step = step->next) {
        if (!step->primitive || fl_rect_is_empty(step->needed))
            continue;
        step->tile = fl_step_result(step->input, fl_step_source(step, 0, step->needed));
        FlStatus status = fl_tile_settle(&step->tile, step->primitive->defers, arena);
        if (status == FL_OK)
            status = step->primitive->run(step, step->needed, arena, &step->tile);
        if (status != FL_OK)
            return status;
    }
    return FL_OK;
}
