#include "engine/engine.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

#include "base/numeric.h"
#include "engine/sample.h"
#include "engine/source.h"

/* Tiny samples are taken several at a time, so that the lock costs little beside them. */
enum { CLAIM_NS = 50000, MAX_CLAIM = 64 };

struct FlEngine {
    pthread_mutex_t lock; /* guards all below but `threads` */
    pthread_cond_t work_arrived, sample_parked;
    pthread_cond_t progressed; /* a batch settled, a sample was parked, or a worker ended */
    FlBatch *oldest;
    bool stopping;
    int live_workers;
    int claim_size;

    int thread_count;
    pthread_t threads[];
};

static bool wait_until(FlEngine *engine, pthread_cond_t *condition, int64_t deadline_ns)
{
    struct timespec deadline = {deadline_ns / FL_NS_PER_SECOND, deadline_ns % FL_NS_PER_SECOND};
    return pthread_cond_timedwait(condition, &engine->lock, &deadline) != ETIMEDOUT;
}

static bool is_complete(const FlBatch *batch)
{
    const int *count = batch->in_state;
    return count[FL_SAMPLE_DONE] + count[FL_SAMPLE_DROPPED] == batch->sample_count;
}

static bool is_settled(const FlBatch *batch)
{
    const int *count = batch->in_state;
    int failed = count[FL_SAMPLE_FAILED];
    return batch->phase == FL_BATCH_FINISHED ||
           (failed > 0 &&
            failed + count[FL_SAMPLE_DONE] + count[FL_SAMPLE_DROPPED] == batch->sample_count);
}

static void finish_batch(FlEngine *engine, FlBatch *batch)
{
    batch->phase = FL_BATCH_FINISHING;
    pthread_mutex_unlock(&engine->lock);
    FlStopwatch watch = fl_stopwatch_start();
    fl_batch_finish(batch);
    fl_stopwatch_lap(&watch, FL_STAGE_WRITE);
    pthread_mutex_lock(&engine->lock);
    fl_counters_add(&batch->counters, &watch.counters);
    batch->phase = FL_BATCH_FINISHED;
    pthread_cond_broadcast(&engine->progressed);
}

static void run_samples(FlEngine *engine, FlBatch *batch)
{
    int slots[MAX_CLAIM], count = 0;
    FlSampleState outcomes[MAX_CLAIM];
    while (count < engine->claim_size && batch->in_state[FL_SAMPLE_QUEUED] > 0) {
        int slot = batch->first_queued++;
        if (batch->samples[slot].state == FL_SAMPLE_QUEUED) {
            fl_batch_set_state(batch, slot, FL_SAMPLE_RUNNING);
            slots[count++] = slot;
        }
    }
    pthread_mutex_unlock(&engine->lock);

    FlStopwatch watch = fl_stopwatch_start();
    int64_t start = watch.lap_start;
    int ran = 0;
    /* What turns out to be slow goes back to the queue for the other workers. */
    for (; ran < count && watch.lap_start - start < 2 * CLAIM_NS; ran++) {
        if (ran + 1 < count)
            fl_field_prefetch(&batch->samples[slots[ran + 1]].record.image);
        outcomes[ran] = fl_sample_run(batch, slots[ran], &watch);
    }
    int64_t elapsed = watch.lap_start - start + 1;

    pthread_mutex_lock(&engine->lock);
    int64_t fitting = (int64_t)CLAIM_NS * ran / elapsed;
    engine->claim_size = fitting < MAX_CLAIM ? fl_max((int)fitting, 1) : MAX_CLAIM;
    fl_counters_add(&batch->counters, &watch.counters);
    for (int i = 0; i < count; i++)
        fl_batch_set_state(batch, slots[i], i < ran ? outcomes[i] : FL_SAMPLE_QUEUED);
    if (ran < count)
        pthread_cond_broadcast(&engine->work_arrived);
    bool has_parked = batch->in_state[FL_SAMPLE_PARKED] > 0;
    if (has_parked)
        pthread_cond_broadcast(&engine->sample_parked);
    if (has_parked || is_settled(batch))
        pthread_cond_broadcast(&engine->progressed);
}

/* Takes the lock held, and releases it while it works. False if there is nothing to do. */
static bool work_once(FlEngine *engine)
{
    for (FlBatch *batch = engine->oldest; batch; batch = batch->next) {
        if (batch->in_state[FL_SAMPLE_QUEUED] > 0) {
            run_samples(engine, batch);
            return true;
        }
        if (batch->phase == FL_BATCH_FILLING && is_complete(batch)) {
            finish_batch(engine, batch);
            return true;
        }
    }
    return false;
}

static void *work(void *argument)
{
    FlEngine *engine = argument;
#ifdef __linux__
    pthread_setname_np(pthread_self(), "fastloader");
#endif
    pthread_mutex_lock(&engine->lock);
    while (!engine->stopping)
        if (!work_once(engine))
            pthread_cond_wait(&engine->work_arrived, &engine->lock);
    engine->live_workers--;
    pthread_cond_broadcast(&engine->progressed);
    pthread_mutex_unlock(&engine->lock);
    return NULL;
}

/* Workers block every signal, so that Ctrl-C reaches a thread that runs Python. */
static int start_workers(FlEngine *engine, int workers)
{
    sigset_t blocked, previous;
    sigfillset(&blocked);
    const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    for (size_t i = 0; i < FL_COUNT(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    int error = 0;
    pthread_mutex_lock(&engine->lock);
    while (engine->thread_count < workers && !error) {
        error = pthread_create(&engine->threads[engine->thread_count], NULL, work, engine);
        engine->thread_count += !error;
    }
    engine->live_workers = engine->thread_count;
    pthread_mutex_unlock(&engine->lock);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return error;
}

FlEngine *fl_engine_new(int workers)
{
    FlEngine *engine = calloc(1, sizeof *engine + workers * sizeof(pthread_t));
    if (!engine)
        return NULL;
    engine->claim_size = 1;
    pthread_mutex_init(&engine->lock, NULL);
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&engine->work_arrived, &monotonic);
    pthread_cond_init(&engine->sample_parked, &monotonic);
    pthread_cond_init(&engine->progressed, &monotonic);
    pthread_condattr_destroy(&monotonic);

    int error = start_workers(engine, workers);
    if (error) {
        fl_engine_stop(engine, 0);
        fl_engine_free(engine); /* no worker has work, so all of them end at once */
        errno = error;
        return NULL;
    }
    return engine;
}

bool fl_engine_stop(FlEngine *engine, int64_t patience_ns)
{
    int64_t deadline = fl_now_ns() + patience_ns;
    pthread_mutex_lock(&engine->lock);
    engine->stopping = true;
    pthread_cond_broadcast(&engine->work_arrived);
    pthread_cond_broadcast(&engine->sample_parked);
    pthread_cond_broadcast(&engine->progressed);
    while (engine->live_workers > 0 && wait_until(engine, &engine->progressed, deadline))
        ;
    bool ended = engine->live_workers == 0;
    pthread_mutex_unlock(&engine->lock);
    return ended;
}

void fl_engine_free(FlEngine *engine)
{
    for (int i = 0; i < engine->thread_count; i++)
        pthread_join(engine->threads[i], NULL);
    pthread_cond_destroy(&engine->work_arrived);
    pthread_cond_destroy(&engine->sample_parked);
    pthread_cond_destroy(&engine->progressed);
    pthread_mutex_destroy(&engine->lock);
    free(engine);
}

/* The link that points to `batch`, or the last one. */
static FlBatch **link_to(FlEngine *engine, const FlBatch *batch)
{
    FlBatch **link = &engine->oldest;
    while (*link && *link != batch)
        link = &(*link)->next;
    return link;
}

void fl_engine_submit(FlEngine *engine, FlBatch *batch)
{
    pthread_mutex_lock(&engine->lock);
    batch->next = NULL;
    *link_to(engine, NULL) = batch;
    pthread_cond_broadcast(&engine->work_arrived);
    pthread_mutex_unlock(&engine->lock);
}

bool fl_engine_withdraw(FlEngine *engine, FlBatch *batch)
{
    pthread_mutex_lock(&engine->lock);
    FlBatch **link = link_to(engine, batch);
    if (*link)
        *link = batch->next;
    bool is_free = batch->in_state[FL_SAMPLE_RUNNING] == 0 && batch->phase != FL_BATCH_FINISHING;
    pthread_mutex_unlock(&engine->lock);
    return is_free;
}

static FlBatch *oldest_with_parked(const FlEngine *engine)
{
    FlBatch *batch = engine->oldest;
    while (batch && batch->in_state[FL_SAMPLE_PARKED] == 0)
        batch = batch->next;
    return batch;
}

static int look_for_news(const FlEngine *engine, FlBatch *const *batches, int count,
                         bool report_parked)
{
    for (int i = 0; i < count; i++)
        if (is_settled(batches[i]))
            return i;
    return report_parked && oldest_with_parked(engine) ? FL_WAIT_PARKED : FL_WAIT_TIMED_OUT;
}

int fl_engine_wait(FlEngine *engine, FlBatch *const *batches, int count, bool report_parked,
                   int64_t timeout_ns)
{
    int64_t deadline = fl_now_ns() + timeout_ns;
    pthread_mutex_lock(&engine->lock);
    int news;
    while ((news = look_for_news(engine, batches, count, report_parked)) == FL_WAIT_TIMED_OUT &&
           !engine->stopping && fl_now_ns() < deadline) {
        if (engine->thread_count > 0 || !work_once(engine))
            wait_until(engine, &engine->progressed, deadline);
    }
    pthread_mutex_unlock(&engine->lock);
    return news;
}

bool fl_engine_wait_for_parked(FlEngine *engine)
{
    pthread_mutex_lock(&engine->lock);
    while (!oldest_with_parked(engine) && !engine->stopping)
        pthread_cond_wait(&engine->sample_parked, &engine->lock);
    bool running = !engine->stopping;
    pthread_mutex_unlock(&engine->lock);
    return running;
}

FlBatch *fl_engine_take_parked(FlEngine *engine, int *slot)
{
    pthread_mutex_lock(&engine->lock);
    FlBatch *batch = oldest_with_parked(engine);
    if (batch) {
        *slot = 0;
        while (batch->samples[*slot].state != FL_SAMPLE_PARKED)
            ++*slot;
        /* Without workers there is one taker, who starts afresh after Ctrl-C. */
        if (engine->thread_count > 0)
            fl_batch_set_state(batch, *slot, FL_SAMPLE_TAKEN);
    }
    pthread_mutex_unlock(&engine->lock);
    return batch;
}

bool fl_engine_settle(FlEngine *engine, FlBatch *batch, int slot, FlSampleState state,
                      const FlRecord *record)
{
    pthread_mutex_lock(&engine->lock);
    FlSample *sample = &batch->samples[slot];
    FlSampleState taken = engine->thread_count > 0 ? FL_SAMPLE_TAKEN : FL_SAMPLE_PARKED;
    bool is_waiting = sample->state == taken || sample->state == FL_SAMPLE_FAILED;
    if (is_waiting) {
        if (record)
            sample->record = *record;
        fl_batch_set_state(batch, slot, state);
        pthread_cond_signal(&engine->work_arrived);
        if (is_settled(batch))
            pthread_cond_broadcast(&engine->progressed);
    }
    pthread_mutex_unlock(&engine->lock);
    return is_waiting;
}
