#include "engine/schedule.h"

#include "base/numeric.h"
#include "base/system.h"
#include "engine/sample.h"
#include "engine/source.h"

/* Tiny samples are taken several at a time, so that the lock costs little beside them. */
enum { CLAIM_NS = 50000, MAX_CLAIM = 64 };

static void notify_waiters(FlEngine *engine, const FlBatch *batch)
{
    bool has_parked = batch->in_state[FL_SAMPLE_PARKED] > 0;
    if (has_parked)
        pthread_cond_broadcast(&engine->sample_parked);
    if (has_parked || fl_batch_is_settled(batch))
        pthread_cond_broadcast(&engine->progressed);
}

static void give_back_buffer(FlEngine *engine, FlSample *sample)
{
    if (sample->buffer)
        fl_read_ahead_give_back(&engine->ahead, sample->buffer);
    sample->buffer = NULL;
}

static void set_outcome(FlBatch *batch, int slot, FlSampleState outcome)
{
    fl_batch_set_state(batch, slot, outcome);
    if (batch->samples[slot].drawn.has_drawn)
        fl_draws_note_outcome(batch, slot);
}

static void finish_batch(FlEngine *engine, FlBatch *batch)
{
    if (fl_batch_draws_in_order(batch)) {
        batch->draws.after->is_final = true;
        pthread_cond_broadcast(&engine->work_arrived);
    }
    batch->phase = FL_BATCH_FINISHING;
    pthread_mutex_unlock(&engine->lock);
    FlStopwatch watch = fl_stopwatch_start();
    fl_batch_finish(batch);
    fl_stopwatch_end_stage(&watch, FL_STAGE_WRITE);
    pthread_mutex_lock(&engine->lock);
    fl_counters_add(&batch->counters, &watch.counters);
    batch->phase = FL_BATCH_FINISHED;
    pthread_cond_broadcast(&engine->progressed);
}

/* Reads and computes some samples on this thread. */
static void run_samples(FlEngine *engine, FlBatch *batch)
{
    int slots[MAX_CLAIM], count = 0;
    FlSampleState outcomes[MAX_CLAIM];
    do
        slots[count++] = fl_batch_move_first(batch, FL_SAMPLE_QUEUED, FL_SAMPLE_RUNNING);
    while (count < engine->claim_size && batch->in_state[FL_SAMPLE_QUEUED] > 0);
    bool may_wait = fl_record_waits(&batch->samples[slots[0]].record);
    pthread_mutex_unlock(&engine->lock);

    FlStopwatch watch = fl_stopwatch_start();
    int64_t start = watch.stage_start;
    int ran = 0;
    /* If the samples turn out to be slow, the rest go back to the queue for the other workers. */
    for (; ran < count && watch.stage_start - start < 2 * CLAIM_NS; ran++) {
        if (ran + 1 < count)
            fl_field_prefetch(&batch->samples[slots[ran + 1]].record.image);
        int64_t began = watch.stage_start;
        outcomes[ran] = fl_sample_run(batch, slots[ran], &watch);
        batch->samples[slots[ran]].ns += watch.stage_start - began;
    }
    int64_t elapsed = watch.stage_start - start + 1;

    pthread_mutex_lock(&engine->lock);
    int64_t fitting = (int64_t)CLAIM_NS * ran / elapsed;
    engine->claim_size = fitting < MAX_CLAIM ? fl_max((int)fitting, 1) : MAX_CLAIM;
    if (may_wait)
        fl_read_ahead_note_read(&engine->ahead, watch.counters.ns[FL_STAGE_READ]);
    fl_counters_add(&batch->counters, &watch.counters);
    for (int i = 0; i < count; i++)
        set_outcome(batch, slots[i], i < ran ? outcomes[i] : FL_SAMPLE_QUEUED);
    if (ran < count) {
        pthread_cond_broadcast(&engine->work_arrived);
        fl_schedule_wake_reader(engine);
    }
    notify_waiters(engine, batch);
}

static void compute_sample(FlEngine *engine, FlBatch *batch)
{
    int slot = fl_batch_move_first(batch, FL_SAMPLE_FETCHED, FL_SAMPLE_RUNNING);
    FlSample *sample = &batch->samples[slot];
    pthread_mutex_unlock(&engine->lock);

    FlStopwatch watch = fl_stopwatch_start();
    int64_t start = watch.stage_start;
    FlSampleState outcome = fl_sample_compute(batch, slot, &sample->buffer->fetched, &watch);
    int64_t elapsed = watch.stage_start - start;
    sample->ns += elapsed;

    pthread_mutex_lock(&engine->lock);
    fl_read_ahead_note_compute(&engine->ahead, elapsed);
    give_back_buffer(engine, sample);
    fl_schedule_wake_reader(engine);
    fl_counters_add(&batch->counters, &watch.counters);
    set_outcome(batch, slot, outcome);
    notify_waiters(engine, batch);
}

/* Reads the first sample that is QUEUED, or else UNSIZED. This runs on a reader, or on a worker
 * that watches its reads or must learn a size. */
static void read_sample(FlEngine *engine, FlBatch *batch, bool is_worker)
{
    bool sizes = batch->in_state[FL_SAMPLE_QUEUED] == 0;
    int slot =
        fl_batch_move_first(batch, sizes ? FL_SAMPLE_UNSIZED : FL_SAMPLE_QUEUED, FL_SAMPLE_READING);
    FlSample *sample = &batch->samples[slot];
    FlReadBuffer *buffer = sample->buffer = fl_read_ahead_take(&engine->ahead);
    if (!buffer) {
        sample->status = FL_NO_MEMORY;
        set_outcome(batch, slot, FL_SAMPLE_FAILED);
        notify_waiters(engine, batch);
        pthread_cond_signal(&engine->work_arrived);
        return;
    }
    engine->reads_in_flight++;
    fl_schedule_wake_reader(engine);
    pthread_mutex_unlock(&engine->lock);

    FlStopwatch watch;
    fl_read_buffer_fill(buffer, &sample->record, &watch);
    FlSampleState outcome =
        sizes ? fl_sample_size(sample, &buffer->fetched, &watch) : FL_SAMPLE_FETCHED;
    sample->ns += buffer->read_ns;

    pthread_mutex_lock(&engine->lock);
    engine->reads_in_flight--;
    bool had_readers = engine->ahead.readers > 0;
    fl_read_ahead_note_filled(&engine->ahead, buffer);
    fl_counters_add(&batch->counters, &watch.counters);
    batch->asleep_ns += buffer->slept ? buffer->read_ns : 0;
    fl_batch_set_state(batch, slot, outcome);
    if (outcome == FL_SAMPLE_UNDRAWN) {
        engine->ahead.held++;
    } else if (outcome != FL_SAMPLE_FETCHED) {
        give_back_buffer(engine, sample);
        notify_waiters(engine, batch);
    }
    if (batch->is_withdrawn)
        fl_schedule_forget_fetched(engine, batch);
    if (sizes && is_worker)
        fl_schedule_wake_reader(engine);
    if (had_readers && engine->ahead.readers == 0)
        pthread_cond_broadcast(&engine->work_arrived);
    else if (!(sizes && is_worker)) /* That worker goes on with the draw itself. */
        pthread_cond_signal(&engine->work_arrived);
}

void fl_schedule_end_turn(FlEngine *engine, FlBatch *batch, int slot, bool has_failed)
{
    FlSample *sample = &batch->samples[slot];
    engine->ahead.held -= sample->buffer != NULL;
    if (has_failed) {
        give_back_buffer(engine, sample);
        fl_batch_set_state(batch, slot, FL_SAMPLE_FAILED);
    } else {
        batch->draws.turn++;
        fl_batch_set_state(batch, slot, sample->buffer ? FL_SAMPLE_FETCHED : FL_SAMPLE_QUEUED);
    }
}

/* Makes the draws of `count` samples, from the one at the turn. */
static void draw_samples(FlEngine *engine, FlBatch *batch, int count)
{
    int first = batch->draws.turn;
    for (int slot = first; slot < first + count; slot++)
        fl_batch_set_state(batch, slot, FL_SAMPLE_RUNNING);
    pthread_mutex_unlock(&engine->lock);

    FlStopwatch watch = fl_stopwatch_start();
    int drew = fl_sample_draw_in_order(batch, first, count, &watch);

    pthread_mutex_lock(&engine->lock);
    fl_counters_add(&batch->counters, &watch.counters);
    for (int i = 0; i < count; i++) {
        if (i > drew)
            fl_batch_set_state(batch, first + i, FL_SAMPLE_UNDRAWN);
        else if (i < drew && batch->draws.pauses)
            fl_batch_set_state(batch, first + i, FL_SAMPLE_PAUSED);
        else
            fl_schedule_end_turn(engine, batch, first + i, i == drew);
    }
    if (batch->is_withdrawn)
        fl_schedule_forget_fetched(engine, batch);
    fl_schedule_wake_reader(engine);
    notify_waiters(engine, batch);
    if (count > 1)
        pthread_cond_broadcast(&engine->work_arrived);
    else
        pthread_cond_signal(&engine->work_arrived);
}

/* Does the work that the batch's turn allows, if there is any. */
static bool move_turn(FlEngine *engine, FlBatch *batch)
{
    if (fl_draws_catch_up(batch)) {
        fl_schedule_wake_reader(engine);
        notify_waiters(engine, batch);
        pthread_cond_broadcast(&engine->work_arrived);
        return true;
    }
    int due = fl_draws_due(batch, MAX_CLAIM);
    if (due > 0)
        draw_samples(engine, batch, due);
    return due > 0;
}

void fl_schedule_forget_fetched(FlEngine *engine, FlBatch *batch)
{
    while (batch->in_state[FL_SAMPLE_FETCHED] > 0) {
        int slot = fl_batch_move_first(batch, FL_SAMPLE_FETCHED, FL_SAMPLE_QUEUED);
        give_back_buffer(engine, &batch->samples[slot]);
    }
    const int *count = batch->in_state;
    bool may_hold = count[FL_SAMPLE_UNDRAWN] + count[FL_SAMPLE_PAUSED] > 0;
    for (int slot = 0; may_hold && slot < batch->sample_count; slot++) {
        FlSample *sample = &batch->samples[slot];
        if (sample->state == FL_SAMPLE_UNDRAWN || sample->state == FL_SAMPLE_PAUSED) {
            engine->ahead.held -= sample->buffer != NULL;
            give_back_buffer(engine, sample);
        }
    }
    fl_schedule_wake_reader(engine);
}

/* The sample at the turn never lacks a buffer, so held ones cannot stop the draws. */
static bool should_size(const FlEngine *engine, const FlBatch *batch)
{
    return engine->ahead.readers == 0 && batch->in_state[FL_SAMPLE_UNSIZED] > 0 &&
           batch->draws.has_begun &&
           (fl_draws_need_read(batch) || fl_read_ahead_has_room(&engine->ahead, false));
}

bool fl_schedule_work_once(FlEngine *engine)
{
    for (FlBatch *batch = engine->oldest; batch; batch = batch->next) {
        if (fl_batch_draws_in_order(batch) && move_turn(engine, batch))
            return true;
        bool may_read = batch->in_state[FL_SAMPLE_QUEUED] > 0 && engine->ahead.readers == 0;
        if (batch->in_state[FL_SAMPLE_FETCHED] > 0)
            compute_sample(engine, batch);
        else if (may_read && engine->ahead.reads_to_watch == 0)
            run_samples(engine, batch);
        else if (may_read || should_size(engine, batch))
            read_sample(engine, batch, true);
        else if (batch->phase == FL_BATCH_FILLING && fl_batch_is_complete(batch))
            finish_batch(engine, batch);
        else
            continue;
        return true;
    }
    return false;
}

/* Returns the batch that a reader should turn to now, if any. */
static FlBatch *batch_to_read(const FlEngine *engine)
{
    if (engine->stopping || engine->reads_in_flight >= engine->ahead.readers)
        return NULL;
    for (FlBatch *batch = engine->oldest; batch; batch = batch->next) {
        bool is_urgent = batch->in_state[FL_SAMPLE_QUEUED] > 0 || fl_draws_need_read(batch);
        if ((is_urgent || batch->in_state[FL_SAMPLE_UNSIZED] > 0) &&
            fl_read_ahead_has_room(&engine->ahead, is_urgent))
            return batch;
    }
    return NULL;
}

void fl_schedule_wake_reader(FlEngine *engine)
{
    if (!batch_to_read(engine))
        return;
    if (engine->idle_readers > 0) {
        pthread_cond_signal(&engine->read_wanted);
    } else if (engine->readers.count < engine->ahead.readers) {
        if (fl_thread_group_add(&engine->readers) == 0) {
            engine->live_threads++;
            engine->idle_readers++;
        } else { /* The existing readers will have to do. With none, the workers read. */
            fl_read_ahead_cap(&engine->ahead, engine->readers.count);
            pthread_cond_broadcast(&engine->work_arrived);
        }
    }
}

static void *end_thread(FlEngine *engine)
{
    engine->live_threads--;
    pthread_cond_broadcast(&engine->progressed);
    pthread_mutex_unlock(&engine->lock);
    return NULL;
}

void *fl_schedule_reader(void *argument)
{
    FlEngine *engine = argument;
    fl_system()->name_this_thread("fastloader-read");
    pthread_mutex_lock(&engine->lock);
    while (!engine->stopping) {
        FlBatch *batch = batch_to_read(engine);
        if (batch) {
            engine->idle_readers--;
            read_sample(engine, batch, false);
            engine->idle_readers++;
        } else {
            pthread_cond_wait(&engine->read_wanted, &engine->lock);
        }
    }
    return end_thread(engine);
}

void *fl_schedule_worker(void *argument)
{
    FlEngine *engine = argument;
    fl_system()->name_this_thread("fastloader");
    pthread_mutex_lock(&engine->lock);
    while (!engine->stopping) {
        /* The limit spares cores for the consumer, who needs none while waiting. */
        bool may_work = engine->busy_workers < engine->worker_limit || engine->waiting_consumers;
        engine->busy_workers++;
        bool worked = may_work && fl_schedule_work_once(engine);
        engine->busy_workers--;
        if (!worked)
            pthread_cond_wait(&engine->work_arrived, &engine->lock);
    }
    return end_thread(engine);
}
