/* The cache of samples: its format, and many threads that fill and read it at once. */
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "base/numeric.h"
#include "engine/cache/heap.h"
#include "engine/cache/key.h"
#include "engine/sample.h"
#include "io/file.h"
#include "io/store/space.h"
#include "support/check.h"
#include "support/random.h"
#include "support/sample_files.h"

enum { SIDE = 24, THREADS = 4, SOURCES = 60, VISITS = 300, PLENTY = 64 << 20 };

static void test_pinned_value(void)
{
    FlArena arena = {0};
    FlBytes file;
    FlCachedSample cached;
    CHECK(fl_read_file("tests/c/cache/version-1.value", 4096, &arena, &file.data, &file.size) ==
          FL_OK);
    CHECK(fl_cached_sample_parse(file.data, file.size, &cached));
    CHECK(cached.source.width == 50 && cached.source.height == 30 &&
          cached.source.dtype == FL_UINT8);
    CHECK(cached.image.width == 5 && cached.image.height == 3 && cached.image.channels == 3);
    for (int y = 0; y < 3; y++) {
        for (int x = 0; x < 5; x++) {
            for (int c = 0; c < 3; c++)
                CHECK_EQUAL(fl_image_row(&cached.image, c, y)[x], 100 * c + 10 * y + x);
            CHECK_EQUAL(((const int32_t *)fl_image_row(&cached.mask, 0, y))[x], 1000 * y - x);
        }
    }
    uint8_t *copy = fl_arena_alloc(&arena, file.size);
    CHECK(copy && fl_cached_sample_size(&cached) == file.size);
    fl_cached_sample_write(&cached, copy);
    CHECK(memcmp(copy, file.data, file.size) == 0);

    for (size_t size = 0; size < file.size; size++)
        CHECK(!fl_cached_sample_parse(copy, size, &cached));
    copy[0]++; /* a later version */
    CHECK(!fl_cached_sample_parse(copy, file.size, &cached));
    fl_arena_free(&arena);
}

typedef struct Run {
    FlRecipe plain, cached;
    FlBytes sources[SOURCES];
    FlPool *pool;
    _Atomic int seed, hits;
} Run;

static FlSampleState run_one(Run *run, FlRecord record, void *result, FlStopwatch *watch)
{
    FlBatch *batch = fl_batch_new(run->pool, 1, 1);
    CHECK(batch);
    batch->outputs[0] = (FlOutput){.expected = {3, SIDE, SIDE}, .dense = result};
    batch->samples[0].record = record;
    FlSampleState state = fl_sample_run(batch, 0, watch);
    fl_batch_free(batch);
    return state;
}

static FlRecord record_of(const FlRecipe *recipe, FlBytes file, uint64_t key)
{
    FlField image = {.kind = FL_FIELD_BYTES, .bytes = {.data = file.data, .size = file.size}};
    return (FlRecord){.recipe = recipe, .random.key = key, .image = image};
}

static void *visit(void *argument)
{
    Run *run = argument;
    Random random = {++run->seed};
    FlStopwatch watch = fl_stopwatch_start();
    for (int i = 0; i < VISITS; i++) {
        uint8_t expected[3 * SIDE * SIDE] = {0}, result[sizeof expected] = {1};
        FlBytes file = run->sources[random_int(&random, 0, SOURCES - 1)];
        uint64_t key = random_int(&random, 0, 1 << 30);
        CHECK(run_one(run, record_of(&run->plain, file, key), expected, &watch) == FL_SAMPLE_DONE);
        CHECK(run_one(run, record_of(&run->cached, file, key), result, &watch) == FL_SAMPLE_DONE);
        CHECK(memcmp(result, expected, sizeof result) == 0);
    }
    CHECK_EQUAL(watch.counters.cache_hits + watch.counters.cache_misses, VISITS);
    run->hits += (int)watch.counters.cache_hits;
    return NULL;
}

static void use_cache(Run *run, const char *folder, uint64_t budget)
{
    run->cached = run->plain;
    run->cached.cache = fl_cache_open(folder, budget);
    run->cached.cache_key = fl_recipe_key(&run->cached, "", 0);
    CHECK(run->cached.cache);
}

static int count_hits(Run *run, const char *folder, uint64_t budget)
{
    use_cache(run, folder, budget);
    run->hits = 0;
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, visit, run) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    CHECK(fl_cache_memory_used(run->cached.cache) <= budget);
    fl_cache_free(run->cached.cache);
    CHECK(!folder || fl_store_clear(folder));
    return run->hits;
}

static void test_threads(Run *run, const char *folder)
{
    CHECK(count_hits(run, folder, PLENTY) >= THREADS * (VISITS - SOURCES));
    int with_a_part = count_hits(run, folder, 100000);
    CHECK(with_a_part > 0 && with_a_part < THREADS * VISITS / 2);
}

static void test_value_of_another_shape_is_left_to_python(Run *run)
{
    use_cache(run, NULL, PLENTY);
    FlArena arena = {0};
    FlRecord record = record_of(&run->cached, run->sources[0], 0);
    FlCachedSample cached = {.source = {SAMPLE_WIDTH, SAMPLE_HEIGHT, 3, FL_UINT8}};
    uint8_t pixel = 0, result[3 * SIDE * SIDE];
    cached.image = (FlImage){{&pixel, &pixel, &pixel}, 1, 1, 1, 3, 1};
    fl_cache_put(run->cached.cache, fl_record_key(&record, &arena), &cached, &arena);
    FlStopwatch watch = fl_stopwatch_start();
    CHECK(run_one(run, record, result, &watch) == FL_SAMPLE_PARKED);
    fl_cache_free(run->cached.cache);
    fl_arena_free(&arena);
}

/* As in an epoch that takes hours, whose first samples lie idle until the next. */
static void test_what_this_run_used_is_not_evicted(const char *folder)
{
    enum { CAP = 1000, USED_AT = 5000 };
    FlSegmentInfo full = {.id = 1, .bytes = CAP, .used_at = USED_AT};
    FlSegmentList list = {&full, 1, CAP};
    CHECK_EQUAL(fl_store_find_space(folder, CAP, USED_AT, &list, 1), 0);
    CHECK(fl_store_find_space(folder, CAP, USED_AT + 1, &list, 1) > 0);
}

enum { HEAP_VALUES = 120 };

typedef struct Filling {
    FlHeap *heap;
    _Atomic int next;
} Filling;

/* Every tenth value is larger than the smallest chunk. */
static size_t heap_value_size(int number)
{
    return number % 10 ? 1 + 3001 * (size_t)number : 3 << 20;
}

static void *fill_heap(void *argument)
{
    Filling *filling = argument;
    for (int number; (number = filling->next++) < HEAP_VALUES;) {
        uint8_t *value = fl_heap_take(filling->heap, heap_value_size(number));
        CHECK(value && (uintptr_t)value % FL_SLACK == 0);
        memset(value, number, heap_value_size(number) + FL_SLACK);
        fl_heap_publish(filling->heap, (FlHash){number, 1}, value);
    }
    return NULL;
}

static void test_threads_grow_the_heap_at_once(void)
{
    Filling filling = {.heap = fl_heap_new(1 << 30)};
    CHECK(filling.heap);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, fill_heap, &filling) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (int number = 0; number < HEAP_VALUES; number++) {
        size_t size;
        const uint8_t *value = fl_heap_find(filling.heap, (FlHash){number, 1}, &size);
        CHECK(value && size == heap_value_size(number));
        CHECK(value[0] == number && memcmp(value, value + 1, size - 1) == 0);
    }
    fl_heap_free(filling.heap);
}

int main(void)
{
    test_pinned_value();
    test_threads_grow_the_heap_at_once();

    FlArena arena = {0};
    Run run = {.pool = fl_pool_new()};
    int count;
    const SampleFile *files = sample_files(&count);
    for (int i = 0; i < SOURCES; i++) {
        FlBytes comment = {(const uint8_t *)&i, sizeof i};
        run.sources[i] =
            i < count ? files[i].bytes : jpeg_with_segment(files[0].bytes, 0xfe, comment, &arena);
    }
    FlReference v2 = {2, false};
    FlNode steps[] = {
        {.op = fl_op_find("center_crop"), .arg = {45, 81}, .reference = v2},
        {.op = fl_op_find("random_resized_crop"),
         .arg = {SIDE, SIDE, 0, 2, 1, 0.08, 1, 0.75, 1.33},
         .reference = v2},
    };
    char folder[] = "/tmp/fastloader-cache-XXXXXX";
    CHECK(run.pool && mkdtemp(folder));
    for (int head = 0; head <= 1; head++) {
        FlNode root = {fl_op_find("compose"), .children = steps + 1 - head, 1 + head};
        run.plain = (FlRecipe){.program = root, .decode.max_pixels = INT64_MAX};
        fl_program_number(&run.plain.program);
        CHECK_EQUAL(run.plain.program.head_length, head);
        test_threads(&run, NULL);
        test_threads(&run, folder);
        test_value_of_another_shape_is_left_to_python(&run);
    }
    test_what_this_run_used_is_not_evicted(folder);
    CHECK(rmdir(folder) == 0);
    fl_pool_close(run.pool);
    fl_arena_free(&arena);
    puts("cache: ok");
    return 0;
}
