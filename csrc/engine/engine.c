#include "engine/engine.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/numeric.h"
#include "base/system.h"
#include "engine/schedule.h"

enum { READER_STACK_SIZE = 512 << 10 };

static bool wait_until(FlEngine *engine, pthread_cond_t *condition, int64_t deadline_ns)
{
    return fl_system()->wait_until(condition, &engine->lock, deadline_ns);
}

static int start_workers(FlEngine *engine, int workers)
{
    int error = 0;
    pthread_mutex_lock(&engine->lock);
    while (engine->workers.count < workers && !error)
        error = fl_thread_group_add(&engine->workers);
    engine->live_threads = engine->workers.count;
    pthread_mutex_unlock(&engine->lock);
    return error;
}

FlEngine *fl_engine_new(int workers, size_t read_ahead_bytes)
{
    size_t most_threads = (size_t)workers + FL_MAX_READERS;
    FlEngine *engine = calloc(1, sizeof *engine + most_threads * sizeof(pthread_t));
    if (!engine)
        return NULL;
    engine->workers = (FlThreadGroup){fl_schedule_worker, engine, fl_system()->stack_size,
                                      .threads = engine->threads};
    engine->readers = (FlThreadGroup){fl_schedule_reader, engine, READER_STACK_SIZE,
                                      .threads = engine->threads + workers};
    engine->ahead = fl_read_ahead_new(workers, read_ahead_bytes);
    engine->worker_limit = workers;
    engine->claim_size = 1;
    pthread_mutex_init(&engine->lock, NULL);
    fl_system()->init_condition(&engine->work_arrived);
    fl_system()->init_condition(&engine->read_wanted);
    fl_system()->init_condition(&engine->sample_parked);
    fl_system()->init_condition(&engine->progressed);

    int error = start_workers(engine, workers);
    if (error) {
        fl_engine_stop(engine, 0);
        fl_engine_free(engine); /* No worker has work, so all of them end at once. */
        errno = error;
        return NULL;
    }
    return engine;
}

bool fl_engine_stop(FlEngine *engine, int64_t timeout_ns)
{
    int64_t deadline = fl_now_ns() + timeout_ns;
    pthread_mutex_lock(&engine->lock);
    engine->stopping = true;
    pthread_cond_broadcast(&engine->work_arrived);
    pthread_cond_broadcast(&engine->read_wanted);
    pthread_cond_broadcast(&engine->sample_parked);
    pthread_cond_broadcast(&engine->progressed);
    while (engine->live_threads > 0 && wait_until(engine, &engine->progressed, deadline))
        ;
    bool ended = engine->live_threads == 0;
    pthread_mutex_unlock(&engine->lock);
    return ended;
}

void fl_engine_free(FlEngine *engine)
{
    fl_thread_group_join(&engine->workers);
    fl_thread_group_join(&engine->readers);
    for (FlBatch *batch = engine->oldest; batch; batch = batch->next)
        fl_schedule_forget_fetched(engine, batch);
    fl_read_ahead_free(&engine->ahead);
    pthread_cond_destroy(&engine->read_wanted);
    pthread_cond_destroy(&engine->work_arrived);
    pthread_cond_destroy(&engine->sample_parked);
    pthread_cond_destroy(&engine->progressed);
    pthread_mutex_destroy(&engine->lock);
    free(engine);
}

void fl_engine_limit(FlEngine *engine, int workers)
{
    pthread_mutex_lock(&engine->lock);
    engine->worker_limit = fl_max(workers, 1);
    pthread_cond_broadcast(&engine->work_arrived);
    pthread_mutex_unlock(&engine->lock);
}

FlReading fl_engine_reading(FlEngine *engine)
{
    pthread_mutex_lock(&engine->lock);
    FlReading reading = {fl_min(engine->ahead.readers, engine->readers.count), engine->ahead.bytes};
    pthread_mutex_unlock(&engine->lock);
    return reading;
}

/* Returns the link that points to `batch`, or else the last link. */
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
    fl_schedule_wake_reader(engine);
    pthread_cond_broadcast(&engine->work_arrived);
    pthread_mutex_unlock(&engine->lock);
}

bool fl_engine_withdraw(FlEngine *engine, FlBatch *batch)
{
    pthread_mutex_lock(&engine->lock);
    FlBatch **link = link_to(engine, batch);
    if (*link)
        *link = batch->next;
    batch->is_withdrawn = true;
    fl_schedule_forget_fetched(engine, batch);
    int inside = batch->in_state[FL_SAMPLE_READING] + batch->in_state[FL_SAMPLE_RUNNING];
    bool is_free = inside == 0 && batch->phase != FL_BATCH_FINISHING;
    pthread_mutex_unlock(&engine->lock);
    return is_free;
}

static FlBatch *oldest_with_parked(const FlEngine *engine)
{
    return fl_batch_first_with(engine->oldest, FL_SAMPLE_PARKED);
}

static int look_for_news(const FlEngine *engine, FlBatch *const *batches, int count,
                         bool report_parked)
{
    for (int i = 0; i < count; i++)
        if (fl_batch_is_settled(batches[i]))
            return i;
    return report_parked && oldest_with_parked(engine) ? FL_WAIT_PARKED : FL_WAIT_TIMED_OUT;
}

static void wait_for_workers(FlEngine *engine, int64_t deadline_ns)
{
    engine->waiting_consumers++;
    if (engine->worker_limit < engine->workers.count)
        pthread_cond_broadcast(&engine->work_arrived);
    wait_until(engine, &engine->progressed, deadline_ns);
    engine->waiting_consumers--;
}

int fl_engine_wait(FlEngine *engine, FlBatch *const *batches, int count, bool report_parked,
                   int64_t timeout_ns)
{
    int64_t deadline = fl_now_ns() + timeout_ns;
    pthread_mutex_lock(&engine->lock);
    int news;
    while ((news = look_for_news(engine, batches, count, report_parked)) == FL_WAIT_TIMED_OUT &&
           !engine->stopping && fl_now_ns() < deadline) {
        if (engine->workers.count > 0 || !fl_schedule_work_once(engine))
            wait_for_workers(engine, deadline);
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

/* Without workers only one thread takes samples, and it starts afresh after Ctrl-C. */
static FlSampleState taken_state(const FlEngine *engine)
{
    return engine->workers.count > 0 ? FL_SAMPLE_TAKEN : FL_SAMPLE_PARKED;
}

FlBatch *fl_engine_take_parked(FlEngine *engine, int *slot)
{
    pthread_mutex_lock(&engine->lock);
    FlBatch *batch = oldest_with_parked(engine);
    if (batch)
        *slot = fl_batch_move_first(batch, FL_SAMPLE_PARKED, taken_state(engine));
    pthread_mutex_unlock(&engine->lock);
    return batch;
}

static void announce_decision(FlEngine *engine, const FlBatch *batch)
{
    fl_schedule_wake_reader(engine);
    pthread_cond_signal(&engine->work_arrived);
    if (fl_batch_is_settled(batch))
        pthread_cond_broadcast(&engine->progressed);
}

/* A sample that Python decoded after its draw keeps that draw, and so does one that is dropped for
 * what it drew. One that Python fails has a bad file, so its draw is undone. */
static void settle_in_order(FlBatch *batch, int slot, bool was_taken)
{
    const FlSample *sample = &batch->samples[slot];
    if ((was_taken || sample->state == FL_SAMPLE_FAILED) && sample->drawn.has_drawn)
        fl_draws_note_outcome(batch, slot);
    else if (sample->state == FL_SAMPLE_QUEUED)
        fl_draws_enqueue(batch, slot);
}

bool fl_engine_settle(FlEngine *engine, FlBatch *batch, int slot, FlSampleState state,
                      const FlRecord *record)
{
    pthread_mutex_lock(&engine->lock);
    FlSample *sample = &batch->samples[slot];
    bool was_taken = sample->state == taken_state(engine);
    bool is_waiting = was_taken || sample->state == FL_SAMPLE_FAILED;
    bool in_order = fl_batch_draws_in_order(batch);
    if (in_order && !was_taken && record) /* No later sample may have drawn. */
        is_waiting &= slot >= fl_min(batch->draws.turn, batch->sample_count - 1);
    if (is_waiting) {
        if (record && was_taken)
            fl_record_resume(&sample->record, record);
        else if (record)
            sample->record = *record;
        fl_batch_set_state(batch, slot, state);
        if (in_order)
            settle_in_order(batch, slot, was_taken);
        announce_decision(engine, batch);
    }
    pthread_mutex_unlock(&engine->lock);
    return is_waiting;
}

bool fl_engine_go_on(FlEngine *engine, FlBatch *batch, const FlTwister *twisters, bool has_failed)
{
    pthread_mutex_lock(&engine->lock);
    bool is_paused = batch->in_state[FL_SAMPLE_PAUSED] > 0;
    if (is_paused) {
        memcpy(batch->draws.after->twisters, twisters, FL_GENERATORS * sizeof *twisters);
        fl_schedule_end_turn(engine, batch, batch->draws.turn, has_failed);
        announce_decision(engine, batch);
    }
    pthread_mutex_unlock(&engine->lock);
    return is_paused;
}

void fl_engine_end_draws(FlEngine *engine, FlGenerators *generators)
{
    pthread_mutex_lock(&engine->lock);
    generators->is_final = true;
    pthread_cond_broadcast(&engine->work_arrived);
    pthread_mutex_unlock(&engine->lock);
}
