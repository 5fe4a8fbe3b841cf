/* The engine's worker threads share out single samples, oldest batch first. They never call Python.
 * Where storage is slow, further threads read ahead of them (read_ahead.h).
 *
 * The submitter owns each batch and all that its records borrow, and keeps both until
 * fl_engine_withdraw says that no worker is inside. Every function is thread-safe, except that
 * nothing may overlap fl_engine_free. An engine is of no use in a forked child. */
#ifndef FL_ENGINE_ENGINE_H
#define FL_ENGINE_ENGINE_H

#include "engine/batch.h"

typedef struct FlEngine FlEngine;

/* With no workers, fl_engine_wait does the work. On failure returns NULL and sets errno. */
FlEngine *fl_engine_new(int workers, size_t read_ahead_bytes);

/* At most this many workers compute at once, except while a thread is in fl_engine_wait. */
void fl_engine_limit(FlEngine *engine, int workers);

typedef struct FlReading {
    int threads;
    size_t bytes; /* Their buffers take this much. */
} FlReading;

FlReading fl_engine_reading(FlEngine *engine);

/* Tells the workers to end after their current sample, and wakes every waiter. Returns whether
 * they have all ended within `timeout_ns`: one that is stuck in a read must not hang Ctrl-C. */
bool fl_engine_stop(FlEngine *engine, int64_t timeout_ns);

/* Joins the threads, so it may only follow an fl_engine_stop that returned true. Every batch that
 * was not withdrawn must still exist. */
void fl_engine_free(FlEngine *engine);

void fl_engine_submit(FlEngine *engine, FlBatch *batch);

/* Stops handing out the batch's samples. Returns whether all workers have left the batch. If they
 * have not, the caller must ask again. */
bool fl_engine_withdraw(FlEngine *engine, FlBatch *batch);

enum { FL_WAIT_TIMED_OUT = -1, FL_WAIT_PARKED = -2 };

/* Waits for one of `batches` to be finished, or to lack only its failed samples, and returns the
 * index of the first such batch. With `report_parked` it also returns when a sample is parked,
 * which means that it waits for Python to decode it. */
int fl_engine_wait(FlEngine *engine, FlBatch *const *batches, int count, bool report_parked,
                   int64_t timeout_ns);

/* Sleeps until a sample is parked. Returns false once the engine is stopping. */
bool fl_engine_wait_for_parked(FlEngine *engine);

/* Takes the oldest parked sample, or returns NULL. */
FlBatch *fl_engine_take_parked(FlEngine *engine, int *slot);

/* Decides what becomes of a taken or failed sample: FL_SAMPLE_QUEUED runs it again from `record`,
 * whereas FL_SAMPLE_FAILED and FL_SAMPLE_DROPPED need no record. For a sample in any other state it
 * does nothing and returns false. */
bool fl_engine_settle(FlEngine *engine, FlBatch *batch, int slot, FlSampleState state,
                      const FlRecord *record);

/* Ends a batch's pause (draws.h), with the generators as the consumer has left them. Returns false
 * if the batch is not paused. */
bool fl_engine_go_on(FlEngine *engine, FlBatch *batch, const FlTwister *twisters, bool has_failed);

/* Makes the generators of a batch that will never finish final, so that the next may draw. The
 * batch must wait for the consumer, or not have been submitted. */
void fl_engine_end_draws(FlEngine *engine, FlGenerators *generators);

#endif
