/* Counts time and work by stage. Counters belong to a batch, so they need no lock of their own. */
#ifndef FL_ENGINE_COUNTERS_H
#define FL_ENGINE_COUNTERS_H

#include "base/clock.h"
#include "codec/decoder.h"

typedef enum FlStage {
    FL_STAGE_READ,
    FL_STAGE_DECODE,
    FL_STAGE_TRANSFORM,
    FL_STAGE_WRITE, /* This covers the last pass and fl_batch_finish. */
    FL_STAGES,
} FlStage;

typedef struct FlCounters {
    int64_t ns[FL_STAGES];
    int64_t in_order_ns; /* This part of FL_STAGE_TRANSFORM went on draws made in order. */
    int64_t decoded[FL_DECODE_PATHS];
    int64_t bytes_read;
    int64_t cache_hits, cache_misses;
} FlCounters;

typedef struct FlStopwatch {
    FlCounters counters;
    int64_t stage_start;
} FlStopwatch;

static inline FlStopwatch fl_stopwatch_start(void)
{
    return (FlStopwatch){.stage_start = fl_now_ns()};
}

/* Adds the time since the previous stage ended to `stage`. */
static inline void fl_stopwatch_end_stage(FlStopwatch *watch, FlStage stage)
{
    int64_t now = fl_now_ns();
    watch->counters.ns[stage] += now - watch->stage_start;
    watch->stage_start = now;
}

static inline void fl_counters_add(FlCounters *total, const FlCounters *part)
{
    for (int i = 0; i < FL_STAGES; i++)
        total->ns[i] += part->ns[i];
    for (int i = 0; i < FL_DECODE_PATHS; i++)
        total->decoded[i] += part->decoded[i];
    total->in_order_ns += part->in_order_ns;
    total->bytes_read += part->bytes_read;
    total->cache_hits += part->cache_hits;
    total->cache_misses += part->cache_misses;
}

#endif
