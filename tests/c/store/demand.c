/* A store that follows demand, under streams and under datasets that are too large for it. */
#include <time.h>

#include "io/store/demand.h"
#include "store/fixture.h"

enum { FITTING = 4000, STREAM = 50000 }; /* About that many values fit in CAP. */
#define CAP (4 * MIB)

static time_t seconds_ahead;

/* This takes the place of the C library's. File times do not follow it. */
time_t time(time_t *result)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (result)
        *result = now.tv_sec + seconds_ahead;
    return now.tv_sec + seconds_ahead;
}

/* All segments become idle, and the writer looks at the folder again. */
static void let_an_hour_pass(void)
{
    seconds_ahead += 3600;
    nanosleep(&(struct timespec){1, 100000000}, NULL);
}

static FlStore *open_following(const char *folder, uint64_t disk_bytes, uint64_t memory_bytes)
{
    FlStore *store =
        fl_store_open(&(FlStoreOptions){folder, disk_bytes, memory_bytes, .follows_demand = true});
    CHECK(store);
    return store;
}

/* Visits new values, and returns how many the store had to deal with. It must be full. */
static int offered_in(FlStore *store, int first, int count)
{
    uint64_t before = fl_store_unsaved(store);
    CHECK_EQUAL(visit_values(store, first, count), 0);
    return (int)(fl_store_unsaved(store) - before);
}

static void a_first_epoch_that_fits_is_all_kept(void)
{
    FlStore *store = open_following(FOLDER, PLENTY, 0);
    CHECK_EQUAL(visit_values(store, 0, FITTING), 0);
    CHECK_EQUAL(visit_values(store, 0, FITTING), FITTING);
    fl_store_release(store);
}

static void a_stream_is_not_written_for_ever(void)
{
    FlStore *store = open_following(FOLDER, CAP, MIB);
    visit_values(store, 0, FITTING * 11 / 10);
    int kept = count_found_on_disk(0, STREAM);
    let_an_hour_pass();
    int offered = offered_in(store, STREAM, STREAM);
    CHECK(offered > STREAM / 100 && offered < STREAM / 50);
    CHECK_EQUAL(count_found(store, STREAM, STREAM), 0); /* not even in memory */
    CHECK(kept > FITTING * 9 / 10 && count_found_on_disk(0, STREAM) == kept);
    fl_store_release(store);
}

static void duplicates_do_not_end_the_rest(void)
{
    FlStore *store = open_following(NULL, 0, CAP);
    visit_values(store, 0, 2 * FITTING);
    int offered = 0;
    for (int i = 0; i < STREAM / 100; i++) {
        offered += offered_in(store, STREAM + 100 * i, 99);
        visit_values(store, i, 1);
    }
    CHECK(offered < STREAM / 50);
    fl_store_release(store);
}

static void the_second_epoch_hits_what_fits(void)
{
    enum { FITS = 10 * FITTING, COUNT = 3 * FITS, NOTICING = 3000 };
    FlStore *store = open_following(NULL, 0, 10 * CAP);
    CHECK_EQUAL(visit_values(store, 0, COUNT), 0);
    CHECK(visit_values(store, 0, COUNT) > FITS - NOTICING);
    fl_store_release(store);
}

static void a_dataset_after_a_stream_gets_room(void)
{
    enum { COUNT = FITTING * 3 / 4 };
    FlStore *store = open_following(FOLDER, CAP, 0);
    visit_values(store, STREAM, 2 * FITTING);
    let_an_hour_pass();
    CHECK(offered_in(store, 0, COUNT) < COUNT / 30);
    CHECK_EQUAL(visit_values(store, 0, COUNT), 0);
    let_an_hour_pass();
    visit_values(store, 0, COUNT);
    CHECK(visit_values(store, 0, COUNT) > COUNT * 9 / 10);
    fl_store_release(store);
}

static void an_earlier_runs_values_still_make_way(void)
{
    FlStore *store = open_following(FOLDER, CAP, 0);
    visit_values(store, STREAM, 2 * FITTING);
    fl_store_release(store);
    age_segments();
    store = open_following(FOLDER, CAP, 0);
    visit_values(store, 0, FITTING * 3 / 4);
    CHECK_EQUAL(visit_values(store, 0, FITTING * 3 / 4), FITTING * 3 / 4);
    fl_store_release(store);
}

/* A thread may change the debt, and set the time only after others have changed it back. */
static void a_late_thread_misleads_only_until_the_next_get(void)
{
    static FlDemand demand;
    FlHash key = {1, 2};
    demand.useless_since = time(NULL);
    fl_demand_note_get(&demand, key, true);
    CHECK_EQUAL(demand.useless_since, 0);

    while (!demand.useless_since)
        fl_demand_note_get(&demand, key, false);
    demand.useless_since = 0;
    fl_demand_note_get(&demand, key, false);
    CHECK(demand.useless_since);
}

void run_demand_tests(void)
{
    RUN(a_first_epoch_that_fits_is_all_kept);
    RUN(a_stream_is_not_written_for_ever);
    RUN(duplicates_do_not_end_the_rest);
    RUN(the_second_epoch_hits_what_fits);
    RUN(a_dataset_after_a_stream_gets_room);
    RUN(an_earlier_runs_values_still_make_way);
    RUN(a_late_thread_misleads_only_until_the_next_get);
}
