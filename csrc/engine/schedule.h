/* The inside of an engine, shared by engine.c, which takes requests, and schedule.c, which says
 * what each thread does next. Every function here takes the lock held.
 *
 *   quick storage   QUEUED -------------------------> RUNNING -> DONE, PARKED or FAILED
 *   slow storage    QUEUED -> READING -> FETCHED ---> RUNNING -> likewise
 *
 * The samples of a batch that draws in order first go through the states in draws.h.
 */
#ifndef FL_ENGINE_SCHEDULE_H
#define FL_ENGINE_SCHEDULE_H

#include "engine/engine.h"
#include "engine/read_ahead.h"
#include "engine/thread_group.h"

struct FlEngine {
    pthread_mutex_t lock; /* It guards all below. */
    pthread_cond_t work_arrived, read_wanted, sample_parked;
    pthread_cond_t progressed; /* A batch settled, a sample was parked, or a thread ended. */
    FlBatch *oldest;
    bool stopping;
    int live_threads;

    FlThreadGroup workers;
    int busy_workers, worker_limit;
    int waiting_consumers;
    int claim_size;

    FlThreadGroup readers; /* They are started one by one, as they are needed. */
    int idle_readers, reads_in_flight;
    FlReadAhead ahead;

    pthread_t threads[]; /* It holds the threads of both groups. */
};

/* Worker and reader threads run these functions, which take the lock themselves. */
void *fl_schedule_worker(void *engine);
void *fl_schedule_reader(void *engine);

/* Does one piece of a worker's work, and releases the lock meanwhile. Returns false if there is no
 * work. */
bool fl_schedule_work_once(FlEngine *engine);

/* Wakes or starts a reader, if a read is waiting. That reader then wakes the next. */
void fl_schedule_wake_reader(FlEngine *engine);

/* Ends the wait of a sample that has drawn in order: it is computed next, or has failed. */
void fl_schedule_end_turn(FlEngine *engine, FlBatch *batch, int slot, bool has_failed);

/* Frees what was read ahead for a batch that will not run. */
void fl_schedule_forget_fetched(FlEngine *engine, FlBatch *batch);

#endif
