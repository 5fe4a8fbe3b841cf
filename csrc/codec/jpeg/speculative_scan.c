#include "codec/jpeg/speculative_scan.h"

#include "base/numeric.h"
#include "codec/jpeg/speculative_scan_body.h"

/* A stretch runs on for about as long as the next one needs to synchronise. */
enum { OVERLAP_MCUS = 2 };

typedef struct Schedule {
    FlJpegSpeculativeScan *speculative;
    uint32_t bits, overlap;
    uint32_t taken; /* The next stretch starts at this bit. */
} Schedule;

/* This is what a lane is working on. */
typedef struct Task {
    FlJpegStretch *stretch; /* It is NULL in an idle lane. */
    uint32_t end;
    FlJpegProgress *free; /* An idle lane scribbles here. */
    FlJpegProgress *full; /* From here on, there is only the room for that. */
} Task;

/* Stretches grow shorter, so that the lanes finish together. */
static uint32_t next_length(const Schedule *schedule)
{
    uint32_t left = schedule->bits - schedule->taken;
    uint32_t least = schedule->bits / FL_JPEG_MAX_STRETCHES + 1 + schedule->overlap;
    return (uint32_t)fl_min_u64(left / (SKIPPING_LANES + 1) + least, left);
}

/* Ends the lane's stretch if it is due, and gives it another. Returns whether it has one. */
static bool attend(Schedule *schedule, SkippingLane *lane, Task *task)
{
    if (task->stretch) {
        if (fl_jpeg_position(lane->skipper.progress) < task->end && lane->out < task->full)
            return true;
        task->stretch->last = lane->out - 1;
        task->stretch = NULL;
        task->free = lane->out;
    }
    *lane = (SkippingLane){.out = task->free};
    if (schedule->taken == schedule->bits || task->free >= task->full)
        return false;
    task->stretch = &schedule->speculative->stretches[schedule->speculative->count++];
    task->stretch->first = lane->out;
    *lane->out++ = lane->skipper.progress = schedule->taken;
    schedule->taken += next_length(schedule);
    task->end = (uint32_t)fl_min_u64((uint64_t)schedule->taken + schedule->overlap, schedule->bits);
    return true;
}

static void run_lanes(const FlJpegSkips *skips, const uint8_t *bytes, SkippingLane *lanes)
{
#if FL_X86
    if (fl_cpu_level() >= FL_CPU_AVX2) {
        fl_jpeg_run_rounds_avx2(skips, bytes, lanes);
        return;
    }
#endif
    run_rounds(skips, bytes, lanes);
}

bool fl_jpeg_speculative_scan(FlJpegSpeculativeScan *speculative, const FlJpegSkips *skips,
                              const FlJpegStream *stream, FlArena *arena)
{
    /* A lane that finds over half of the blocks leaves the rest of its stretch to the scan. */
    int mcus = fl_jpeg_mcus(skips->header);
    size_t capacity = (size_t)mcus * skips->header->mcu_blocks / 2 + ROUNDS_AT_ONCE;
    SkippingLane lanes[SKIPPING_LANES];
    Task tasks[SKIPPING_LANES];
    for (int i = 0; i < SKIPPING_LANES; i++) {
        FlJpegProgress *memory =
            fl_arena_alloc(arena, (capacity + 2 * ROUNDS_AT_ONCE) * sizeof *memory);
        if (!memory)
            return false;
        tasks[i] = (Task){.free = memory, .full = memory + capacity};
    }
    uint32_t overlap = (uint32_t)((uint64_t)stream->bits * fl_min(OVERLAP_MCUS, mcus) / mcus);
    Schedule schedule = {speculative, stream->bits, overlap, 0};
    for (;;) {
        bool busy = false;
        for (int i = 0; i < SKIPPING_LANES; i++)
            busy |= attend(&schedule, &lanes[i], &tasks[i]);
        if (!busy)
            return true;
        run_lanes(skips, stream->bytes, lanes);
    }
}
