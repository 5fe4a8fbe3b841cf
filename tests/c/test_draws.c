/* Checks that batches which draw in order give what one thread would, drawing sample by sample,
 * whatever is parked, slow, bad, paused or withdrawn. */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/numeric.h"
#include "engine/engine.h"
#include "support/check.h"
#include "support/random.h"
#include "support/sample_files.h"

enum { SIDE = 4, IMAGE_BYTES = 3 * SIDE * SIDE, WIDEST = 40, MAX_SAMPLES = 30 };
enum { LANES = 2, DEPTH = 5, BATCHES = 40, AMPLE_BUDGET = 64 << 20 };

typedef enum Kind {
    PIXELS,
    IN_FILE,
    UNKNOWN_FORMAT, /* It is parked before its draw, and Python decodes it. */
    NO_IMAGE,       /* It is parked before its draw, and Python fails. */
    BAD_MASK,       /* It is parked after its draw, and Python fails. */
    RESIZED,        /* It is parked after its draw, and Python finds another size. */
    TOO_SMALL,      /* Its draw fails half way. */
    KINDS,
} Kind;

typedef enum Policy { RAISE, SKIP, REPLACE, POLICIES } Policy;

static const int64_t LONG_WAIT = 60 * FL_NS_PER_SECOND;
static FlRecipe recipe;
static uint8_t ramp[WIDEST * WIDEST];
static char jpeg_path[64];
static atomic_bool reads_are_slow;

/* Takes the place of the C library's, to make storage slow. */
ssize_t read(int file, void *buffer, size_t size)
{
    static atomic_int reads;
    if (reads_are_slow)
        usleep(reads++ % 16 ? 300 : 5000);
    return syscall(SYS_read, file, buffer, size);
}

typedef struct Job {
    FlBatch *batch;
    Kind kinds[MAX_SAMPLES];
    bool pauses;
    FlGenerators after;
    uint8_t images[MAX_SAMPLES][IMAGE_BYTES];
} Job;

typedef struct Run {
    FlEngine *engine;
    FlPool *pool;
    Policy policy;
    pthread_mutex_t python; /* It stands for the GIL, and guards each job's `batch`. */
    FlGenerators seeded[LANES];
    Job jobs[BATCHES];
} Run;

static FlRecord pixels_record(int side)
{
    FlPixels pixels = {ramp, side, side, 3, 1, WIDEST, 1, 0};
    return (FlRecord){.recipe = &recipe, .image = {.kind = FL_FIELD_PIXELS, .pixels = pixels}};
}

/* Returns the record that the slot has once Python has decoded or replaced it. */
static FlRecord good_record(int slot)
{
    return pixels_record(SIDE + 2 + slot);
}

static FlRecord record_of(Kind kind, int slot)
{
    static const FlField garbage = {FL_FIELD_BYTES, .bytes = {ramp, 100, false}};
    FlRecord record = kind == PIXELS ? good_record(slot) : pixels_record(SIDE);
    if (kind == IN_FILE)
        record.image = (FlField){FL_FIELD_FILE, .path = jpeg_path};
    if (kind == UNKNOWN_FORMAT || kind == NO_IMAGE)
        record.image = garbage;
    if (kind == BAD_MASK || kind == RESIZED)
        record.mask = garbage;
    return kind == TOO_SMALL ? pixels_record(SIDE - 1) : record;
}

/* Stands for a random target_transform, which now and then refuses. */
static bool draw_for_target(FlTwister *twisters)
{
    FlRandom random = {.twisters = twisters};
    fl_random_word(&random, FL_GENERATOR_NUMPY);
    return fl_torch_randint(&random, 20) > 0;
}

static void submit(Run *run, int number, Random *random)
{
    Job *job = &run->jobs[number];
    FlBatch *batch = fl_batch_new(run->pool, random_int(random, 1, MAX_SAMPLES), 1);
    CHECK(batch);
    batch->outputs[0] = (FlOutput){.expected = {3, SIDE, SIDE}, .dense = job->images[0]};
    for (int slot = 0; slot < batch->sample_count; slot++) {
        job->kinds[slot] =
            (Kind)random_int(random, 0, random_one_in(random, 6) ? KINDS - 1 : IN_FILE);
        batch->samples[slot].record = record_of(job->kinds[slot], slot);
    }
    FlGenerators *before = number < LANES ? &run->seeded[number] : &job[-LANES].after;
    fl_draws_order(batch, before, &job->after, 1 << FL_GENERATOR_TORCH, run->policy == SKIP);
    job->pauses = random_one_in(random, 4);
    if (job->pauses)
        fl_draws_pause(batch);
    pthread_mutex_lock(&run->python);
    job->batch = batch;
    pthread_mutex_unlock(&run->python);
    fl_engine_submit(run->engine, batch);
}

static void rescue_one(Run *run)
{
    pthread_mutex_lock(&run->python);
    int slot;
    FlBatch *batch = fl_engine_take_parked(run->engine, &slot);
    for (const Job *job = run->jobs; batch && job < run->jobs + BATCHES; job++) {
        if (job->batch != batch)
            continue;
        FlRecord record = good_record(slot);
        bool decodes = job->kinds[slot] == UNKNOWN_FORMAT || job->kinds[slot] == RESIZED;
        CHECK(fl_engine_settle(run->engine, batch, slot,
                               decodes ? FL_SAMPLE_QUEUED : FL_SAMPLE_FAILED,
                               decodes ? &record : NULL));
    }
    pthread_mutex_unlock(&run->python);
}

static void *rescue(void *argument)
{
    Run *run = argument;
    while (fl_engine_wait_for_parked(run->engine))
        rescue_one(run);
    return NULL;
}

static void drop_failed(Run *run, FlBatch *batch)
{
    int failed[MAX_SAMPLES], count = 0;
    for (int slot = 0; slot < batch->sample_count; slot++)
        if (batch->samples[slot].state == FL_SAMPLE_FAILED)
            failed[count++] = slot;
    for (int i = 0; i < count; i++)
        CHECK(fl_engine_settle(run->engine, batch, failed[i], FL_SAMPLE_DROPPED, NULL));
}

static bool has_mask(const FlSample *sample)
{
    return sample->record.mask.kind != FL_FIELD_ABSENT;
}

/* A sample whose target was refused may also have a bad file, which Python then finds. */
static bool undo_a_bad_files_draw(Run *run, FlBatch *batch)
{
    for (int slot = 0; slot < fl_min(batch->draws.turn + 1, batch->sample_count); slot++) {
        const FlSample *sample = &batch->samples[slot];
        if (sample->state == FL_SAMPLE_FAILED && has_mask(sample) && sample->drawn.has_drawn)
            return fl_engine_settle(run->engine, batch, slot, FL_SAMPLE_FAILED, NULL);
    }
    return false;
}

/* Acts as the consumer, and returns whether the batch was finished rather than given up. */
static bool complete(Run *run, Job *job)
{
    FlBatch *batch = job->batch;
    for (;;) {
        int news;
        while ((news = fl_engine_wait(run->engine, &batch, 1, true, LONG_WAIT)) == FL_WAIT_PARKED)
            rescue_one(run);
        CHECK_EQUAL(news, 0);
        if (batch->phase == FL_BATCH_FINISHED)
            return true;
        int turn = batch->draws.turn;
        if (turn < batch->sample_count && batch->samples[turn].state == FL_SAMPLE_PAUSED) {
            FlGenerators own = job->after;
            bool is_resized = job->kinds[turn] == RESIZED && has_mask(&batch->samples[turn]);
            bool has_failed = !draw_for_target(own.twisters) && !is_resized;
            CHECK(fl_engine_go_on(run->engine, batch, own.twisters, has_failed));
        } else if (undo_a_bad_files_draw(run, batch)) {
            continue;
        } else if (run->policy == SKIP) {
            drop_failed(run, batch);
        } else if (run->policy == REPLACE) {
            FlRecord record = good_record(turn);
            CHECK(fl_engine_settle(run->engine, batch, turn, FL_SAMPLE_QUEUED, &record));
        } else {
            fl_engine_end_draws(run->engine, &job->after);
            return false;
        }
    }
}

/* Makes one sample from its own copy of the generators, and then moves those on. */
static bool make_alone(FlPool *pool, FlRecord record, FlTwister *twisters, uint8_t *image)
{
    FlEngine *engine = fl_engine_new(0, 0);
    FlBatch *batch = fl_batch_new(pool, 1, 1);
    CHECK(engine && batch);
    batch->outputs[0] = (FlOutput){.expected = {3, SIDE, SIDE}, .dense = image};
    record.random.twisters = twisters;
    batch->samples[0].record = record;
    fl_engine_submit(engine, batch);
    CHECK_EQUAL(fl_engine_wait(engine, &batch, 1, false, LONG_WAIT), 0);
    CHECK(fl_engine_stop(engine, 0));
    fl_engine_free(engine);
    fl_batch_free(batch);

    /* The count of draws depends only on whether the crop has any room. */
    int side = record.image.kind == FL_FIELD_PIXELS ? record.image.pixels.width : WIDEST;
    FlSampleShape shape = {.canvas = {side, side, 3, FL_UINT8}};
    FlArena arena = {0};
    FlTrace trace;
    FlStatus status = fl_program_draw(&recipe.program, &shape, record.random, &arena, &trace);
    fl_arena_free(&arena);
    return status == FL_OK;
}

/* Does what a worker of torch's would, and compares. */
static void check(Run *run, const Job *job, bool is_finished, FlTwister *twisters)
{
    bool has_raised = false;
    for (int slot = 0, row = 0; !has_raised && slot < job->batch->sample_count; slot++) {
        uint8_t image[IMAGE_BYTES] = {0};
        bool is_good;
        Kind kind = job->kinds[slot];
        do {
            bool is_own = kind == IN_FILE || kind == TOO_SMALL;
            FlRecord record = is_own ? record_of(kind, slot) : good_record(slot);
            is_good = kind != NO_IMAGE && kind != BAD_MASK &&
                      make_alone(run->pool, record, twisters, image) &&
                      (!job->pauses || draw_for_target(twisters));
            kind = PIXELS;
        } while (!is_good && run->policy == REPLACE);
        has_raised = !is_good && run->policy == RAISE;
        CHECK(!is_good || memcmp(job->images[row++], image, IMAGE_BYTES) == 0);
    }
    CHECK_EQUAL(is_finished, !has_raised);
    CHECK(memcmp(job->after.twisters, twisters, sizeof job->after.twisters) == 0);
}

static void discard(Run *run, Job *job)
{
    for (FlBatch *batch = job->batch; job->batch; sched_yield()) {
        pthread_mutex_lock(&run->python);
        if (fl_engine_withdraw(run->engine, batch)) {
            fl_batch_free(batch);
            job->batch = NULL;
        }
        pthread_mutex_unlock(&run->python);
    }
}

static void test_epoch(int workers, size_t budget, Policy policy)
{
    static Run run;
    run = (Run){fl_engine_new(workers, budget), fl_pool_new(), policy,
                .python = PTHREAD_MUTEX_INITIALIZER};
    CHECK(run.engine && run.pool);
    FlGenerators expected[LANES];
    for (int lane = 0; lane < LANES; lane++) {
        for (int i = 0; i < FL_GENERATORS; i++)
            fl_twister_seed(&run.seeded[lane].twisters[i], (uint32_t)(10 * lane + i));
        run.seeded[lane].is_final = true;
        expected[lane] = run.seeded[lane];
    }
    pthread_t rescuer;
    CHECK(workers <= 0 || !pthread_create(&rescuer, NULL, rescue, &run));

    Random random = {(uint64_t)workers * POLICIES + policy};
    for (int number = 0; number < BATCHES; number++) {
        submit(&run, number, &random);
        if (number < DEPTH)
            continue;
        Job *job = &run.jobs[number - DEPTH];
        check(&run, job, complete(&run, job), expected[(number - DEPTH) % LANES].twisters);
        discard(&run, job);
        fl_engine_limit(run.engine, random_int(&random, 1, 4));
    }
    /* Some of the rest are withdrawn half done, and the engine stops with the others in it. */
    discard(&run, &run.jobs[BATCHES - DEPTH]);
    discard(&run, &run.jobs[BATCHES - 1]);
    CHECK(fl_engine_stop(run.engine, LONG_WAIT));
    CHECK(workers <= 0 || !pthread_join(rescuer, NULL));
    fl_engine_free(run.engine);
    for (int number = 0; number < BATCHES; number++)
        fl_batch_free(run.jobs[number].batch);
    fl_pool_close(run.pool);
}

int main(void)
{
    for (size_t i = 0; i < sizeof ramp; i++)
        ramp[i] = (uint8_t)(i * 7);
    FlNode steps[] = {
        {.op = fl_op_find("random_flip"), .arg = {0.5}, .reference = {1, false}},
        {.op = fl_op_find("random_crop"), .arg = {SIDE, SIDE}, .reference = {1, false}},
    };
    recipe.program = (FlNode){.op = fl_op_find("compose"), .children = steps, .child_count = 2};
    recipe.decode.max_pixels = INT64_MAX;
    int count;
    FlBytes jpeg = sample_files(&count)[0].bytes;
    snprintf(jpeg_path, sizeof jpeg_path, "/tmp/fastloader-draws-XXXXXX");
    int file = mkstemp(jpeg_path);
    CHECK(file >= 0 && write(file, jpeg.data, jpeg.size) == (ssize_t)jpeg.size && close(file) == 0);

    const int workers[] = {0, 1, 4, 16};
    for (Policy policy = RAISE; policy < POLICIES; policy++) {
        reads_are_slow = false;
        for (size_t i = 0; i < FL_COUNT(workers); i++)
            test_epoch(workers[i], AMPLE_BUDGET, policy);
        reads_are_slow = true;
        test_epoch(2, AMPLE_BUDGET, policy);
        test_epoch(3, 0, policy);
    }
    CHECK(unlink(jpeg_path) == 0);
    puts("draws: ok");
    return 0;
}
