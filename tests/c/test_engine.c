/* Drives the engine as the Python layer does, from several threads, for the sanitizers. */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/numeric.h"
#include "engine/engine.h"
#include "support/check.h"
#include "support/random.h"
#include "support/sample_files.h"

enum {
    SIDE = 16,
    IMAGE_BYTES = 3 * SIDE * SIDE,
    MAX_SAMPLES = 40,
    DEPTH = 3,
    AMPLE_BUDGET = 64 << 20
};
typedef enum Kind { ENCODED, IN_FILE, FLAT, UNKNOWN_FORMAT, TOO_SMALL, KINDS } Kind;

static const int64_t LONG_WAIT = 60 * FL_NS_PER_SECOND;
static FlRecipe recipe;
static uint8_t levels[256];
static uint8_t decoded[IMAGE_BYTES]; /* the encoded sample's result */

static char jpeg_path[64]; /* holds the encoded sample too */
static atomic_bool reads_are_slow, reads_are_stuck;

/* Takes the place of the C library's, to make storage slow. */
ssize_t read(int file, void *buffer, size_t size)
{
    if (reads_are_slow)
        usleep(2000);
    while (reads_are_stuck)
        usleep(1000);
    return syscall(SYS_read, file, buffer, size);
}

typedef struct Job {
    FlBatch *batch;
    FlBlock *memory;
    Kind kinds[MAX_SAMPLES];
} Job;

typedef struct Run {
    FlEngine *engine;
    FlPool *pool;
    pthread_mutex_t python; /* stands for the GIL: a parked sample's batch is not freed under it */
    atomic_int seed;
} Run;

/* Every pixel is the slot's number. */
static FlRecord flat_record(int slot, int side)
{
    FlPixels pixels = {&levels[slot], side, side, 3, 1, 0, 0, 0};
    return (FlRecord){.recipe = &recipe, .image = {.kind = FL_FIELD_PIXELS, .pixels = pixels}};
}

static FlRecord record_of(Kind kind, int slot)
{
    if (kind == FLAT || kind == TOO_SMALL)
        return flat_record(slot, kind == FLAT ? SIDE + 3 : SIDE - 1);
    if (kind == IN_FILE)
        return (FlRecord){.recipe = &recipe, .image = {.kind = FL_FIELD_FILE, .path = jpeg_path}};
    int count;
    FlBytes jpeg = sample_files(&count)[0].bytes;
    size_t skipped = kind == UNKNOWN_FORMAT ? 2 : 0;
    FlField field = {.kind = FL_FIELD_BYTES,
                     .bytes = {.data = jpeg.data + skipped, .size = jpeg.size - skipped}};
    return (FlRecord){.recipe = &recipe, .image = field};
}

static Job new_job(FlPool *pool, int count, bool is_dense)
{
    Job job = {.batch = fl_batch_new(pool, count, 1),
               .memory = fl_pool_take(pool, (size_t)count * IMAGE_BYTES)};
    CHECK(job.batch && job.memory);
    job.batch->outputs[0] = (FlOutput){.expected = {3, SIDE, SIDE},
                                       .dense = is_dense ? fl_block_data(job.memory) : NULL};
    return job;
}

static Job submit_random(Run *run, Random *random)
{
    Job job = new_job(run->pool, random_int(random, 1, MAX_SAMPLES), !random_one_in(random, 3));
    for (int slot = 0; slot < job.batch->sample_count; slot++) {
        job.kinds[slot] = (Kind)random_int(random, 0, KINDS - 1);
        job.batch->samples[slot].record = record_of(job.kinds[slot], slot);
    }
    fl_engine_submit(run->engine, job.batch);
    return job;
}

static void rescue_one(Run *run)
{
    pthread_mutex_lock(&run->python);
    int slot;
    FlBatch *batch = fl_engine_take_parked(run->engine, &slot);
    if (batch) {
        FlRecord record = flat_record(slot, SIDE);
        CHECK(fl_engine_settle(run->engine, batch, slot, FL_SAMPLE_QUEUED, &record));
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

/* Drops the failed samples of even slots, and replaces the others. */
static void complete(Run *run, const Job *job)
{
    for (int failures = 1; failures > 0;) {
        int news;
        while ((news = fl_engine_wait(run->engine, &job->batch, 1, true, LONG_WAIT)) ==
               FL_WAIT_PARKED)
            rescue_one(run);
        CHECK_EQUAL(news, 0);
        int failed[MAX_SAMPLES];
        failures = 0;
        for (int slot = 0; slot < job->batch->sample_count; slot++)
            if (job->batch->samples[slot].state == FL_SAMPLE_FAILED)
                failed[failures++] = slot;
        for (int i = 0; i < failures; i++) {
            int slot = failed[i];
            CHECK_EQUAL(job->kinds[slot], TOO_SMALL);
            CHECK(strstr(job->batch->samples[slot].message, "crop size"));
            FlRecord record = flat_record(slot, SIDE);
            CHECK(fl_engine_settle(run->engine, job->batch, slot,
                                   slot % 2 ? FL_SAMPLE_QUEUED : FL_SAMPLE_DROPPED,
                                   slot % 2 ? &record : NULL));
        }
    }
}

static void check_results(const Job *job)
{
    const uint8_t *row = fl_block_data(job->memory);
    for (int slot = 0; slot < job->batch->sample_count; slot++) {
        if (job->kinds[slot] == TOO_SMALL && slot % 2 == 0)
            continue;
        const FlBlock *block = job->batch->samples[slot].results[0].block;
        CHECK((block == NULL) == (job->batch->outputs[0].dense != NULL));
        uint8_t flat[IMAGE_BYTES];
        memset(flat, slot, sizeof flat);
        CHECK(memcmp(block ? fl_block_data(block) : row,
                     job->kinds[slot] <= IN_FILE ? decoded : flat, IMAGE_BYTES) == 0);
        row += IMAGE_BYTES;
    }
}

static void discard(Run *run, const Job *job)
{
    for (bool is_free = false; !is_free;) {
        pthread_mutex_lock(&run->python);
        is_free = fl_engine_withdraw(run->engine, job->batch);
        pthread_mutex_unlock(&run->python);
        sched_yield();
    }
    fl_batch_free(job->batch);
    fl_block_release(job->memory);
}

static void *consume(void *argument)
{
    Run *run = argument;
    Random random = {(uint64_t)atomic_fetch_add(&run->seed, 1)};
    Job jobs[DEPTH];
    for (int i = 0; i < DEPTH; i++)
        jobs[i] = submit_random(run, &random);
    for (int turn = 0; turn < 60; turn++) {
        Job *job = &jobs[turn % DEPTH];
        if (!random_one_in(&random, 4)) { /* or else it is abandoned half done */
            complete(run, job);
            check_results(job);
        }
        fl_engine_limit(run->engine, random_int(&random, 1, 4));
        discard(run, job);
        *job = submit_random(run, &random);
    }
    for (int i = 0; i < DEPTH; i++)
        discard(run, &jobs[i]);
    return NULL;
}

static void test_two_consumers(int workers, size_t budget)
{
    Run run = {fl_engine_new(workers, budget), fl_pool_new(), PTHREAD_MUTEX_INITIALIZER, workers};
    CHECK(run.engine && run.pool);
    fl_pool_keep(run.pool, 100000);
    /* Without workers a consumer does all the work, so there is only one. */
    pthread_t rescuer, other;
    if (workers > 0)
        CHECK(!pthread_create(&rescuer, NULL, rescue, &run) &&
              !pthread_create(&other, NULL, consume, &run));
    consume(&run);
    CHECK(workers <= 0 || !pthread_join(other, NULL));
    CHECK(fl_engine_stop(run.engine, LONG_WAIT));
    CHECK(workers <= 0 || !pthread_join(rescuer, NULL));
    fl_engine_free(run.engine);
    CHECK(fl_pool_idle_bytes(run.pool) <= 100000);
    fl_pool_close(run.pool);
}

/* A worker that is stuck in a read holds up neither the others nor a stop. */
static void test_stuck_worker(void)
{
    char folder[] = "/tmp/fastloader-engine-XXXXXX", pipe[64];
    CHECK(mkdtemp(folder));
    snprintf(pipe, sizeof pipe, "%s/pipe", folder);
    CHECK(mkfifo(pipe, 0600) == 0);
    FlEngine *engine = fl_engine_new(2, AMPLE_BUDGET);
    FlPool *pool = fl_pool_new();
    Job stuck = new_job(pool, 1, true), later = new_job(pool, 1, true);
    stuck.batch->samples[0].record =
        (FlRecord){.recipe = &recipe, .image = {.kind = FL_FIELD_FILE, .path = pipe}};
    later.batch->samples[0].record = record_of(ENCODED, 0);
    fl_engine_submit(engine, stuck.batch);
    fl_engine_submit(engine, later.batch);
    CHECK_EQUAL(
        fl_engine_wait(engine, (FlBatch *[]){stuck.batch, later.batch}, 2, false, LONG_WAIT), 1);
    memcpy(decoded, fl_block_data(later.memory), IMAGE_BYTES);
    CHECK(!fl_engine_withdraw(engine, stuck.batch));
    CHECK(!fl_engine_stop(engine, FL_NS_PER_SECOND / 100));

    FILE *writer = fopen(pipe, "w");
    CHECK(writer && fclose(writer) == 0);
    CHECK(fl_engine_stop(engine, LONG_WAIT));
    fl_engine_free(engine);
    fl_pool_close(pool); /* its blocks outlive it */
    for (int i = 0; i < 2; i++) {
        fl_batch_free((i ? later : stuck).batch);
        fl_block_release((i ? later : stuck).memory);
    }
    CHECK(unlink(pipe) == 0 && rmdir(folder) == 0);
}

static Job submit_files(Run *run)
{
    Job job = new_job(run->pool, MAX_SAMPLES, true);
    for (int slot = 0; slot < MAX_SAMPLES; slot++) {
        job.kinds[slot] = IN_FILE;
        job.batch->samples[slot].record = record_of(IN_FILE, slot);
    }
    fl_engine_submit(run->engine, job.batch);
    return job;
}

static FlReading load_files(Run *run)
{
    Job job = submit_files(run);
    complete(run, &job);
    check_results(&job);
    discard(run, &job);
    return fl_engine_reading(run->engine);
}

/* Readers come with slow storage and go with it. Stuck ones do not hold up a stop. */
static void test_readers(size_t budget)
{
    Run run = {fl_engine_new(2, budget), fl_pool_new(), PTHREAD_MUTEX_INITIALIZER, 0};
    CHECK(run.engine && run.pool);
    CHECK_EQUAL(load_files(&run).threads, 0);
    for (int round = 0; round < 2; round++) {
        reads_are_slow = round == 0;
        FlReading reading = load_files(&run);
        for (int i = 0; i < 200 && (reading.threads > 0) != reads_are_slow; i++)
            reading = load_files(&run);
        CHECK_EQUAL(reading.threads > 0, reads_are_slow);
        CHECK(reading.bytes <= budget);
    }

    reads_are_slow = true;
    while (load_files(&run).threads == 0)
        ;
    Job left = submit_files(&run), withdrawn = submit_files(&run);
    usleep(5000);
    reads_are_stuck = true;
    fl_engine_withdraw(run.engine, withdrawn.batch);
    Job stuck = submit_files(&run);
    CHECK_EQUAL(fl_engine_wait(run.engine, &stuck.batch, 1, false, FL_NS_PER_SECOND / 20),
                FL_WAIT_TIMED_OUT);
    fl_engine_stop(run.engine, 0);
    reads_are_stuck = reads_are_slow = false;
    CHECK(fl_engine_stop(run.engine, LONG_WAIT));
    discard(&run, &withdrawn);
    discard(&run, &stuck);
    fl_engine_free(run.engine);
    fl_batch_free(left.batch);
    fl_block_release(left.memory);
    fl_pool_close(run.pool);
}

static void write_jpeg(void)
{
    int count;
    FlBytes jpeg = sample_files(&count)[0].bytes;
    snprintf(jpeg_path, sizeof jpeg_path, "/tmp/fastloader-engine-XXXXXX");
    int file = mkstemp(jpeg_path);
    CHECK(file >= 0 && write(file, jpeg.data, jpeg.size) == (ssize_t)jpeg.size && close(file) == 0);
}

int main(void)
{
    for (int i = 0; i < 256; i++)
        levels[i] = (uint8_t)i;
    recipe.program =
        (FlNode){.op = fl_op_find("random_crop"), .arg = {SIDE, SIDE}, .reference = {2, false}};
    recipe.decode.max_pixels = INT64_MAX;
    test_stuck_worker(); /* which also sets `decoded`, through libjpeg-turbo */
    recipe.decode.jpeg_index = fl_store_open(&(FlStoreOptions){.memory_bytes = 1 << 20});
    const int workers[] = {4, 0, 1, 16};
    write_jpeg();
    test_readers(AMPLE_BUDGET);
    test_readers(0);
    for (size_t i = 0; i < FL_COUNT(workers); i++)
        test_two_consumers(workers[i], AMPLE_BUDGET);
    reads_are_slow = true;
    test_two_consumers(2, AMPLE_BUDGET);
    test_two_consumers(3, 20000);
    CHECK(unlink(jpeg_path) == 0);
    fl_store_release(recipe.decode.jpeg_index);
    puts("engine: ok");
    return 0;
}
