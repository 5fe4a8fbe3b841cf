/* Decides how many threads read ahead of the workers, and keeps the memory that they read into.
 *
 * Workers read for themselves while that is quick. After a slow read they watch the next few, to
 * tell whether a read sleeps on storage, or is only large or preempted. Reader threads are started
 * only if reads sleep.
 *
 * The engine's lock guards an FlReadAhead. A buffer belongs to the thread that took it. */
#ifndef FL_ENGINE_READ_AHEAD_H
#define FL_ENGINE_READ_AHEAD_H

#include "engine/fetch.h"

enum { FL_MAX_READERS = 256 };

/* Holds one fetched sample. */
typedef struct FlReadBuffer {
    FlArena arena;
    FlFetched fetched;
    int64_t read_ns;
    bool is_watched, slept; /* The thread looked whether it slept during that read, and it did. */
    size_t bytes;           /* This much is charged to the budget. */
    struct FlReadBuffer *next_idle;
} FlReadBuffer;

typedef struct FlReadAhead {
    int workers, most_readers;
    size_t budget;

    int readers;        /* This many reads should be in flight. At 0 the workers read. */
    int reads_to_watch; /* Workers will watch this many more reads. */
    int64_t sleeps;
    double sleep_ns, compute_ns, sample_bytes; /* These are moving averages. */

    FlReadBuffer *idle;
    int taken;
    int held;     /* This many of those taken wait for their samples' turn to draw. */
    size_t bytes; /* It sums all buffers, taken or idle. */
} FlReadAhead;

FlReadAhead fl_read_ahead_new(int workers, size_t budget);

/* Every buffer must have been given back. */
void fl_read_ahead_free(FlReadAhead *ahead);

/* Workers report the time of each read that they did not watch, and the time that they took to
 * compute a fetched sample. */
void fl_read_ahead_note_read(FlReadAhead *ahead, int64_t ns);
void fl_read_ahead_note_compute(FlReadAhead *ahead, int64_t ns);

/* Limits the number of readers, after the system has refused to start another thread. */
void fl_read_ahead_cap(FlReadAhead *ahead, int most_readers);

/* Returns whether another buffer may be taken. One for each worker is allowed, whatever the
 * budget. Held buffers do not count against that for a read that `is_urgent`, since they may be
 * waiting for it. */
bool fl_read_ahead_has_room(const FlReadAhead *ahead, bool is_urgent);

/* Returns an idle or a new buffer, or NULL when out of memory. */
FlReadBuffer *fl_read_ahead_take(FlReadAhead *ahead);

/* Fetches the record into the buffer. The caller need not hold the lock. The read is watched if
 * there were readers, or reads to watch, when the buffer was taken. */
void fl_read_buffer_fill(FlReadBuffer *buffer, const FlRecord *record, FlStopwatch *watch);

/* Counts a buffer that was just filled against the budget, and updates the averages from its
 * read. */
void fl_read_ahead_note_filled(FlReadAhead *ahead, FlReadBuffer *buffer);

void fl_read_ahead_give_back(FlReadAhead *ahead, FlReadBuffer *buffer);

#endif
