#include "engine/read_ahead.h"

#include <math.h>
#include <stdlib.h>

#include "base/numeric.h"
#include "base/system.h"
#include "io/file.h"

enum {
    SLOW_READ_NS = 50000, /* A quicker read is not worth handing to another thread. */
    WATCHED_READS = 16,
    MIN_SLEEPS = 4, /* Fewer may be an accident. */
    AVERAGED_SAMPLES = 64,
};

/* Latencies vary, so there are this many times more readers than the average needs. */
static const double HEADROOM = 1.5;

static void average_in(double *mean, double value)
{
    *mean += (value - *mean) / AVERAGED_SAMPLES;
}

/* Updates a moving average, which starts at its first value rather than at zero. */
static void start_or_average_in(double *mean, double value)
{
    if (*mean == 0)
        *mean = value;
    average_in(mean, value);
}

FlReadAhead fl_read_ahead_new(int workers, size_t budget)
{
    /* Each reader holds a file open. */
    int most_readers = workers > 0 ? fl_descriptor_share(4, FL_MAX_READERS) : 0;
    return (FlReadAhead){.workers = workers, .most_readers = most_readers, .budget = budget};
}

static void discard(FlReadAhead *ahead, FlReadBuffer *buffer)
{
    ahead->bytes -= buffer->bytes;
    fl_arena_free(&buffer->arena);
    free(buffer);
}

void fl_read_ahead_free(FlReadAhead *ahead)
{
    while (ahead->idle) {
        FlReadBuffer *buffer = ahead->idle;
        ahead->idle = buffer->next_idle;
        discard(ahead, buffer);
    }
}

void fl_read_ahead_note_read(FlReadAhead *ahead, int64_t ns)
{
    if (ns > SLOW_READ_NS)
        ahead->reads_to_watch = WATCHED_READS;
}

void fl_read_ahead_note_compute(FlReadAhead *ahead, int64_t ns)
{
    start_or_average_in(&ahead->compute_ns, (double)ns);
}

void fl_read_ahead_cap(FlReadAhead *ahead, int most_readers)
{
    ahead->most_readers = most_readers;
    ahead->readers = fl_min(ahead->readers, most_readers);
}

/* Little's law: the reads in flight are the workers' rate times the latency. */
static int readers_needed(const FlReadAhead *ahead)
{
    double worthwhile = fmax(ahead->compute_ns / 8, SLOW_READ_NS / 2.0);
    if (ahead->readers > 0)
        worthwhile /= 2; /* This keeps readers from coming and going at the threshold. */
    if (ahead->sleeps < MIN_SLEEPS || ahead->sleep_ns < worthwhile || ahead->compute_ns == 0)
        return 0;
    double in_flight = ahead->workers * ahead->sleep_ns / ahead->compute_ns;
    /* There are never fewer readers than workers, since copying the bytes takes time too. */
    return (int)fmin(ahead->workers + HEADROOM * in_flight, ahead->most_readers);
}

bool fl_read_ahead_has_room(const FlReadAhead *ahead, bool is_urgent)
{
    int moving = ahead->taken - ahead->held;
    if ((is_urgent ? moving : ahead->taken) < ahead->workers)
        return true;
    /* Bytes that wait longer only fall out of the processor's cache. Readers still go on past one
     * slow read, or it would leave them all idle. */
    if ((ahead->readers > 0 ? moving : ahead->taken) >= 2 * (ahead->readers + ahead->workers))
        return false;
    return (double)ahead->bytes + (ahead->idle ? 0 : ahead->sample_bytes) <= (double)ahead->budget;
}

static void charge(FlReadAhead *ahead, FlReadBuffer *buffer, size_t bytes)
{
    ahead->bytes = ahead->bytes - buffer->bytes + bytes;
    buffer->bytes = bytes;
}

FlReadBuffer *fl_read_ahead_take(FlReadAhead *ahead)
{
    FlReadBuffer *buffer = ahead->idle ? ahead->idle : calloc(1, sizeof *buffer);
    if (!buffer)
        return NULL;
    ahead->idle = buffer->next_idle;
    ahead->taken++;
    buffer->is_watched = ahead->readers > 0 || ahead->reads_to_watch > 0;
    /* A sample's size is known only once it is read. */
    if ((double)buffer->bytes < ahead->sample_bytes)
        charge(ahead, buffer, (size_t)ahead->sample_bytes);
    return buffer;
}

void fl_read_buffer_fill(FlReadBuffer *buffer, const FlRecord *record, FlStopwatch *watch)
{
    fl_arena_reset(&buffer->arena);
    int64_t mark = buffer->is_watched ? fl_system()->mark_sleeps() : 0;
    *watch = fl_stopwatch_start();
    fl_fetch(record, &buffer->arena, watch, &buffer->fetched);
    buffer->read_ns = watch->counters.ns[FL_STAGE_READ];
    buffer->slept =
        buffer->is_watched && buffer->read_ns > SLOW_READ_NS && fl_system()->has_slept_since(mark);
}

void fl_read_ahead_note_filled(FlReadAhead *ahead, FlReadBuffer *buffer)
{
    const FlArena *arena = &buffer->arena;
    charge(ahead, buffer, arena->capacity + (arena->spills ? arena->used : 0));
    start_or_average_in(&ahead->sample_bytes, (double)arena->used);
    if (!buffer->is_watched) {
        fl_read_ahead_note_read(ahead, buffer->read_ns);
        return;
    }
    ahead->sleeps += buffer->slept;
    average_in(&ahead->sleep_ns, buffer->slept ? (double)buffer->read_ns : 0);
    ahead->reads_to_watch = buffer->slept ? WATCHED_READS : fl_max(ahead->reads_to_watch - 1, 0);
    ahead->readers = readers_needed(ahead);
}

void fl_read_ahead_give_back(FlReadAhead *ahead, FlReadBuffer *buffer)
{
    ahead->taken--;
    /* A few huge files must not leave the budget in a few huge buffers. */
    bool is_bloated = (double)buffer->bytes > 4 * ahead->sample_bytes;
    if (ahead->bytes > (is_bloated ? ahead->budget / 2 : ahead->budget)) {
        discard(ahead, buffer);
        return;
    }
    buffer->next_idle = ahead->idle;
    ahead->idle = buffer;
}
