/* The store in ordinary use. The files in store/ have the rest. */
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/numeric.h"
#include "io/store/record.h"
#include "io/store/table.h"
#include "store/fixture.h"

static void check_value(FlStore *store, FlHash key, const void *expected, size_t expected_size)
{
    FlArena arena = {0};
    size_t size;
    const void *value = fl_store_get(store, key, &arena, &size);
    CHECK(value && size == expected_size && memcmp(value, expected, size) == 0);
    fl_arena_free(&arena);
}

static void values_outlive_the_store(void)
{
    FlStore *store = open_store(PLENTY, 0);
    CHECK_EQUAL(count_found(store, 0, 10), 0);
    CHECK(access("cache", F_OK) != 0); /* reading makes nothing */
    CHECK_EQUAL(visit_values(store, 0, 10000), 0);
    fl_store_release(fl_store_retain(store));
    CHECK_EQUAL(count_found(store, -100, 10200), 10000);
    fl_store_release(store);
    CHECK_EQUAL(count_found_on_disk(-100, 10200), 10000);
    CHECK_EQUAL(folder_usage().values, 10000);
}

static void memory_keeps_what_fits(void)
{
    FlStore *store = fl_store_open(&(FlStoreOptions){.memory_bytes = 4 * MIB});
    put_values(store, 0, 8000);
    CHECK_EQUAL(count_found(store, 0, 3800), 3800);
    CHECK(count_found(store, 0, 8000) < 4300);
    fl_store_release(store);
}

static void any_size_comes_back(void)
{
    const size_t sizes[] = {0, 1, 2027, 2028, 500001, MIB, 20 * MIB + 1, 3};
    uint8_t *bytes = malloc(21 * MIB);
    random_fill(&(Random){1}, bytes, 21 * MIB);
    FlStore *stores[] = {open_store(0, PLENTY), open_store(PLENTY, 0)};
    uint64_t total = 0;
    for (size_t i = 0; i < FL_COUNT(sizes); i++) {
        for (size_t s = 0; s < FL_COUNT(stores); s++) {
            fl_store_put(stores[s], (FlHash){i, 0}, bytes + i, sizes[i]);
            check_value(stores[s], (FlHash){i, 0}, bytes + i, sizes[i]);
        }
        total += sizes[i] + 32;
    }
    CHECK_EQUAL(folder_usage().bytes, total);
    fl_store_release(stores[0]);
    fl_store_release(stores[1]);
    free(bytes);
}

static void keys_may_share_a_tag(void)
{
    FlHash key = {1, 2}, twin = {2, 2 - UINT64_C(0x9e3779b97f4a7c15)};
    CHECK_EQUAL(fl_store_record_tag(key), fl_store_record_tag(twin));
    for (int on_disk = 0; on_disk < 2; on_disk++) {
        FlStore *store = on_disk ? open_store(PLENTY, 0) : open_store(0, PLENTY);
        FlArena arena = {0};
        fl_store_put(store, key, "one", 3);
        CHECK(!fl_store_get(store, twin, &arena, &(size_t){0}));
        for (int version = 0; version < 3 * FL_TABLE_MATCHES; version++) {
            fl_store_put(store, twin, &version, sizeof version);
            check_value(store, twin, &version, sizeof version);
            check_value(store, key, "one", 3);
        }
        fl_arena_free(&arena);
        fl_store_release(store);
    }
}

static void table_forgets_only_what_it_is_told(void)
{
    enum { PLACES = 100000, SEGMENTS = 10 };
    static FlTable table;
    static bool gone[FL_TABLE_SEGMENTS] = {[2] = true, [3] = true, [7] = true};
    for (uint32_t i = 1; i <= PLACES; i++)
        fl_table_insert(&table, fl_store_record_tag(fl_hash(&i, 4, 0)),
                        (FlPlace){i % SEGMENTS, i, i});
    fl_table_forget(&table, gone);
    for (uint32_t i = 1; i <= PLACES; i++) {
        FlPlace places[FL_TABLE_MATCHES];
        int found = 0;
        for (int n = fl_table_find(&table, fl_store_record_tag(fl_hash(&i, 4, 0)), places); n--;)
            found += places[n].offset == i && places[n].size - i <= i / 1000;
        CHECK_EQUAL(found, !gone[i % SEGMENTS]);
    }
    fl_table_free(&table);
}

enum { RANKS = 8, SHARE = 500 };

static void be_a_rank(FlStore *store, int rank)
{
    visit_values(store, rank * SHARE, SHARE);
    while (count_found(store, 0, RANKS * SHARE) < RANKS * SHARE)
        usleep(20000);
}

static void run_ranks(void (*body)(FlStore *store, int rank), uint64_t cap)
{
    FlStore *store = open_store(cap, 0);
    pid_t ranks[RANKS];
    for (int rank = 0; rank < RANKS; rank++)
        ranks[rank] = start_child(body, store, rank);
    for (int rank = 0; rank < RANKS; rank++)
        join_child(ranks[rank]);
    fl_store_release(store);
}

static void ranks_see_each_other(void)
{
    run_ranks(be_a_rank, PLENTY);
    CHECK_EQUAL(folder_usage().values, RANKS * SHARE);
}

static void write_too_much(FlStore *store, int rank)
{
    visit_values(store, rank * 2000, 2000);
}

static void ranks_share_the_cap(void)
{
    run_ranks(write_too_much, 4 * MIB);
    CHECK(folder_usage().bytes > 3 * MIB);
    CHECK(folder_usage().bytes <= 4 * MIB + 4 * MIB / 16);
}

static int run_epoch(uint64_t cap, int first, int count)
{
    FlStore *store = open_store(cap, 0);
    int found = visit_values(store, first, count);
    fl_store_release(store);
    CHECK(folder_usage().bytes <= cap);
    return found;
}

static void what_fits_of_a_large_dataset_stays(void)
{
    run_epoch(2 * MIB, 0, 6000);
    for (int epoch = 1; epoch < 3; epoch++)
        CHECK(run_epoch(2 * MIB, 0, 6000) > 1900);
}

static void idle_values_make_way(void)
{
    run_epoch(2 * MIB, 0, 1900);
    age_segments();
    CHECK_EQUAL(count_found_on_disk(0, 300), 300); /* the oldest, but in use again */
    run_epoch(2 * MIB, 10000, 1400);
    CHECK_EQUAL(count_found_on_disk(10000, 1400), 1400);
    CHECK_EQUAL(count_found_on_disk(0, 300), 300);
    CHECK(count_found_on_disk(300, 1600) > 100);
}

static void a_lower_cap_takes_effect(void)
{
    run_epoch(4 * MIB, 0, 3000);
    run_epoch(MIB, 10000, 1);
    CHECK(count_found_on_disk(0, 3000) > 800);
}

static void short_runs_leave_few_files(void)
{
    for (int run = 0; run < 200; run++) {
        run_epoch(PLENTY, 3 * run, 3);
        if (run % 10 == 9)
            age_segments();
        CHECK(count_segments() < 80);
    }
    CHECK_EQUAL(count_found_on_disk(0, 600), 600);
    CHECK_EQUAL(folder_usage().values, 600);
}

static void few_descriptors_are_enough(void)
{
    for (int run = 0; run < 100; run++)
        run_epoch(PLENTY, 3 * run, 3);
    CHECK_EQUAL(count_segments(), 100);
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){48, 48}) == 0);
    CHECK_EQUAL(run_epoch(PLENTY, 0, 400), 300);
    CHECK_EQUAL(count_found_on_disk(0, 400), 400);
}

static void other_files_are_left_alone(void)
{
    const char *names[] = {FOLDER "/notes.txt", FOLDER "/0000000000000001.fastloader-v2.keys",
                           FOLDER "/0000000000000001.fastloader-v2.values",
                           FOLDER "/0000000000000001.fastloader-v1.values.copy",
                           FOLDER "/01.fastloader-v1.values"};
    const char *pipe = FOLDER "/0000000000000002.fastloader-v1.keys";
    const char *link = FOLDER "/0000000000000003.fastloader-v1.values";
    run_epoch(MIB, 0, 10);
    for (size_t i = 0; i < FL_COUNT(names); i++)
        CHECK(close(creat(names[i], 0666)) == 0 && truncate(names[i], 2 * MIB) == 0);
    CHECK(mkfifo(pipe, 0666) == 0 && symlink("notes.txt", link) == 0);
    age_segments();
    CHECK_EQUAL(run_epoch(MIB, 0, 2000), 10);
    CHECK(fl_store_clear(FOLDER));
    CHECK_EQUAL(folder_usage().bytes, 0);
    CHECK_EQUAL(count_found_on_disk(0, 2000), 0);
    for (size_t i = 0; i < FL_COUNT(names); i++)
        CHECK(access(names[i], F_OK) == 0);
    CHECK(access(pipe, F_OK) == 0 && access(link, F_OK) == 0);
}

static void a_relative_folder_stays_put(void)
{
    FlStore *store = open_store(PLENTY, 0);
    CHECK(mkdir("elsewhere", 0777) == 0 && chdir("elsewhere") == 0);
    put_values(store, 0, 10);
    CHECK(chdir("..") == 0);
    CHECK_EQUAL(count_found_on_disk(0, 10), 10);
    fl_store_release(store);
}

/* Never write this sample again: it stands for the files on users' disks. */
static void version_1_still_opens(void)
{
    FlStore *store = fl_store_open(&(FlStoreOptions){.folder = "tests/c/store/version-1"});
    check_value(store, (FlHash){1, 2}, "seek", 4);
    check_value(store, (FlHash){UINT64_MAX, 0}, "", 0);
    uint8_t ramp[5000];
    for (size_t i = 0; i < sizeof ramp; i++)
        ramp[i] = (uint8_t)i;
    check_value(store, fl_hash(ramp, sizeof ramp, 0), ramp, sizeof ramp);
    fl_store_release(store);
}

int main(void)
{
    version_1_still_opens();
    RUN(values_outlive_the_store);
    RUN(memory_keeps_what_fits);
    RUN(any_size_comes_back);
    RUN(keys_may_share_a_tag);
    RUN(table_forgets_only_what_it_is_told);
    RUN(ranks_see_each_other);
    RUN(ranks_share_the_cap);
    RUN(what_fits_of_a_large_dataset_stays);
    RUN(idle_values_make_way);
    RUN(a_lower_cap_takes_effect);
    RUN(short_runs_leave_few_files);
    RUN(few_descriptors_are_enough);
    RUN(other_files_are_left_alone);
    RUN(a_relative_folder_stays_put);
    run_demand_tests();
    run_fault_tests();
    return 0;
}
