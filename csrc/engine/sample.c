#include "engine/sample.h"

#include <stdio.h>
#include <string.h>

#include "engine/cache/key.h"
#include "engine/cache/splice.h"
#include "engine/results.h"
#include "engine/scratch.h"
#include "ops/draft.h"

static FlStatus open_mask(FlSource *mask, const FlSource *image, FlStopwatch *watch, FlTrace *trace)
{
    mask->options.mode = FL_MODE_LABELS;
    FlStatus status = fl_source_open(mask, watch);
    FlCanvas a = mask->canvas, b = image->canvas;
    if (status != FL_OK || (a.width == b.width && a.height == b.height && a.channels == 1))
        return status;
    snprintf(trace->message, sizeof trace->message, "the image is %dx%d, but its mask is %dx%d",
             b.width, b.height, a.width, a.height);
    return FL_INVALID;
}

static FlStatus draw_from(FlRandom random, const FlRecord *record, FlCanvas canvas, FlArena *arena,
                          FlTrace *trace)
{
    if (random.twisters && record->recipe->draws_one_key)
        random = (FlRandom){.key = fl_torch_random_int64(&random)};
    bool has_mask = record->mask.kind != FL_FIELD_ABSENT;
    FlSampleShape shape = {canvas, has_mask, record->boxes, record->box_count};
    return fl_program_draw(&record->recipe->program, &shape, random, arena, trace);
}

static FlStatus draw(FlSample *sample, FlCanvas canvas, FlArena *arena, FlTrace *trace)
{
    const FlRecord *record = &sample->record;
    FlDrawn *drawn = &sample->drawn;
    if (!drawn->has_drawn && !record->random.twisters)
        return draw_from(record->random, record, canvas, arena, trace);
    /* It draws from a copy, in case the sample is parked and runs again. */
    size_t size = FL_GENERATORS * sizeof(FlTwister);
    FlRandom random = {.twisters = fl_arena_alloc(arena, size)};
    if (!random.twisters)
        return FL_NO_MEMORY;
    if (drawn->has_drawn) {
        fl_draws_restore(drawn, random.twisters);
        drawn->is_resized |= !fl_same_canvas(canvas, drawn->canvas);
        drawn->canvas = canvas;
    } else {
        memcpy(random.twisters, record->random.twisters, size);
    }
    return draw_from(random, record, canvas, arena, trace);
}

static FlStatus compute_from_cache(FlSample *sample, const FlCachedSample *cached, FlArena *arena,
                                   FlStopwatch *watch, FlTrace *trace)
{
    FlStatus status = draw(sample, cached->source, arena, trace);
    if (status == FL_OK)
        status = fl_splice_cached_sample(trace, cached) ? fl_trace_run(trace, arena) : FL_DECLINED;
    fl_stopwatch_end_stage(watch, FL_STAGE_TRANSFORM);
    return status;
}

static FlStatus compute_from_fields(FlSample *sample, const FlFetched *fetched, FlScratch *scratch,
                                    FlStopwatch *watch, FlTrace *trace)
{
    FlArena *arena = &scratch->arena;
    const FlRecord *record = &sample->record;
    const FlRecipe *recipe = record->recipe;
    FlSource image = {
        .field = &record->image, recipe->decode, scratch->image_decoder, fetched->image};
    FlSource mask = {.field = &record->mask, recipe->decode, scratch->mask_decoder, fetched->mask};
    bool has_mask = record->mask.kind != FL_FIELD_ABSENT;
    FlStatus status = fl_source_open(&image, watch);
    if (status == FL_OK && has_mask)
        status = open_mask(&mask, &image, watch, trace);
    if (status == FL_OK)
        status = draw(sample, image.canvas, arena, trace);
    if (status != FL_OK)
        return status;
    int shrink = recipe->draft && image.info.can_shrink ? fl_trace_draft(trace) : 1;
    bool keeps = fl_is_key(fetched->cache_key) &&
                 fl_splice_request_head(trace, recipe->cache, fl_canvas_depth(mask.canvas));
    fl_trace_map_regions(trace);
    fl_stopwatch_end_stage(watch, FL_STAGE_TRANSFORM);

    FlStep *first = trace->image_source;
    status = fl_source_read(&image, first->needed, shrink, arena, watch, &first->tile.image);
    if (status == FL_OK && has_mask) {
        first = trace->mask_source;
        status = fl_source_read(&mask, first->needed, 1, arena, watch, &first->tile.image);
    }
    if (status == FL_OK)
        status = fl_trace_run(trace, arena);
    fl_stopwatch_end_stage(watch, FL_STAGE_TRANSFORM);
    if (status == FL_OK && keeps)
        fl_splice_store_head(trace, recipe->cache, fetched->cache_key, arena);
    return status;
}

static FlStatus compute(FlSample *sample, const FlFetched *fetched, FlScratch *scratch,
                        FlStopwatch *watch, FlTrace *trace)
{
    FlRecord *record = &sample->record;
    FlStatus status = fetched->status;
    if (status == FL_OK && fetched->is_hit)
        status = compute_from_cache(sample, &fetched->cached, &scratch->arena, watch, trace);
    else if (status == FL_OK)
        status = compute_from_fields(sample, fetched, scratch, watch, trace);
    if (status == FL_DECLINED)
        record->cache_key = fetched->cache_key;
    if (status == FL_OK && record->recipe->cache) {
        watch->counters.cache_hits += fetched->is_hit;
        watch->counters.cache_misses += !fetched->is_hit;
    }
    return status;
}

static FlSampleState conclude(FlSample *sample, FlStatus status, const FlTrace *trace)
{
    sample->status = status;
    if (status == FL_INVALID)
        memcpy(sample->message, trace->message, sizeof sample->message);
    if (status == FL_OK)
        return FL_SAMPLE_DONE;
    return status == FL_DECLINED ? FL_SAMPLE_PARKED : FL_SAMPLE_FAILED;
}

static FlSampleState finish(FlBatch *batch, int slot, const FlFetched *fetched, FlScratch *scratch,
                            FlStopwatch *watch)
{
    FlSample *sample = &batch->samples[slot];
    FlTrace trace = {0};
    FlStatus status = scratch ? compute(sample, fetched, scratch, watch, &trace) : FL_NO_MEMORY;
    if (status == FL_OK) {
        status = fl_write_results(batch, slot, &trace, &scratch->arena);
        fl_stopwatch_end_stage(watch, FL_STAGE_WRITE);
    }
    return conclude(sample, status, &trace);
}

static FlStatus find_canvas(FlSample *sample, const FlFetched *fetched, FlStopwatch *watch)
{
    if (fetched->is_hit) {
        sample->drawn.canvas = fetched->cached.source;
        return FL_OK;
    }
    FlScratch *scratch = fl_scratch();
    if (!scratch)
        return FL_NO_MEMORY;
    const FlRecord *record = &sample->record;
    FlSource image = {
        .field = &record->image, record->recipe->decode, scratch->image_decoder, fetched->image};
    FlStatus status = fl_source_open(&image, watch);
    sample->drawn.canvas = image.canvas;
    return status;
}

FlSampleState fl_sample_size(FlSample *sample, const FlFetched *fetched, FlStopwatch *watch)
{
    sample->status =
        fetched->status == FL_OK ? find_canvas(sample, fetched, watch) : fetched->status;
    if (sample->status != FL_DECLINED)
        return sample->status == FL_OK ? FL_SAMPLE_UNDRAWN : FL_SAMPLE_FAILED;
    sample->record.cache_key = fetched->cache_key;
    return FL_SAMPLE_PARKED;
}

static bool draw_in_order(FlDraws *draws, FlSample *sample, FlScratch *scratch)
{
    FlDrawn *drawn = &sample->drawn;
    drawn->has_drawn = scratch && fl_draws_bookmark(draws, drawn);
    if (!drawn->has_drawn) {
        sample->status = FL_NO_MEMORY;
        return false;
    }
    FlTrace trace;
    FlRandom random = {.twisters = draws->after->twisters};
    FlStatus status = draw_from(random, &sample->record, drawn->canvas, &scratch->arena, &trace);
    fl_arena_rewind(&scratch->arena, 0);
    return conclude(sample, status, &trace) == FL_SAMPLE_DONE;
}

int fl_sample_draw_in_order(FlBatch *batch, int first, int count, FlStopwatch *watch)
{
    int64_t start = watch->stage_start;
    FlScratch *scratch = fl_scratch();
    int drew = 0;
    while (drew < count && draw_in_order(&batch->draws, &batch->samples[first + drew], scratch))
        drew++;
    fl_stopwatch_end_stage(watch, FL_STAGE_TRANSFORM);
    watch->counters.in_order_ns += watch->stage_start - start;
    return drew;
}

FlSampleState fl_sample_compute(FlBatch *batch, int slot, const FlFetched *fetched,
                                FlStopwatch *watch)
{
    return finish(batch, slot, fetched, fl_scratch(), watch);
}

FlSampleState fl_sample_run(FlBatch *batch, int slot, FlStopwatch *watch)
{
    FlScratch *scratch = fl_scratch();
    FlFetched fetched;
    if (scratch)
        fl_fetch(&batch->samples[slot].record, &scratch->arena, watch, &fetched);
    return finish(batch, slot, &fetched, scratch, watch);
}
