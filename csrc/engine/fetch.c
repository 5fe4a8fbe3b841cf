#include "engine/fetch.h"

#include "engine/cache/key.h"

static bool field_waits(const FlField *field)
{
    if (field->kind == FL_FIELD_BYTES)
        return field->bytes.may_be_mapped;
    return fl_field_is_encoded(field);
}

bool fl_record_waits(const FlRecord *record)
{
    const FlCache *cache = record->recipe->cache;
    return field_waits(&record->image) || field_waits(&record->mask) ||
           (cache && fl_cache_is_on_disk(cache));
}

static void look_up(const FlRecord *record, FlArena *arena, FlStopwatch *watch, FlFetched *fetched)
{
    FlCache *cache = record->recipe->cache;
    fetched->cache_key = fl_record_key(record, arena);
    fetched->is_hit = fl_is_key(fetched->cache_key) &&
                      fl_cache_get(cache, fetched->cache_key, arena, &fetched->cached);
    if (fetched->is_hit && fl_cache_is_on_disk(cache))
        watch->counters.bytes_read += (int64_t)fl_cached_sample_size(&fetched->cached);
    fl_stopwatch_end_stage(watch, FL_STAGE_READ);
}

void fl_fetch(const FlRecord *record, FlArena *arena, FlStopwatch *watch, FlFetched *fetched)
{
    *fetched = (FlFetched){.cache_key = record->cache_key};
    /* A sample that comes back from Python has been looked up in the cache already. */
    if (record->recipe->cache && !fl_is_key(record->cache_key))
        look_up(record, arena, watch, fetched);
    if (fetched->is_hit)
        return;
    fetched->status = fl_field_load(&record->image, arena, watch, &fetched->image);
    if (fetched->status == FL_OK)
        fetched->status = fl_field_load(&record->mask, arena, watch, &fetched->mask);
}
