/* What may cost the store speed, but never a wrong value, a hang or a crash. */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "store/fixture.h"

enum { THREADS = 3, BUSY_VALUES = 3000 };

/* Threads that keep visiting values 0 to BUSY_VALUES. */
static struct {
    pthread_t threads[THREADS];
    atomic_int started;
    atomic_bool stop;
} crowd;

static void *keep_visiting(void *store)
{
    Random random = {crowd.started++};
    for (int round = 0; !crowd.stop; round++) {
        visit_values(store, random_int(&random, 0, BUSY_VALUES - 10), 10);
        if (round < 10000) /* bounds the folder on a slow machine */
            put_values(store, random_int(&random, 0, BUSY_VALUES - 1), 1);
        fl_store_flush(store);
    }
    return NULL;
}

static void start_crowd(FlStore *store)
{
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&crowd.threads[i], NULL, keep_visiting, store) == 0);
    while (crowd.started < THREADS)
        sched_yield();
}

static void stop_crowd(void)
{
    crowd.stop = true;
    for (int i = 0; i < THREADS; i++)
        pthread_join(crowd.threads[i], NULL);
}

/* Once the trouble is over, values must reach the disk again. */
static void check_recovery(FlStore *store)
{
    for (int number = 1 << 30;; number++) {
        put_values(store, number, 1);
        if (count_found_on_disk(number, 1))
            return;
        usleep(20000);
    }
}

static void write_own_values(FlStore *store, int number)
{
    put_values(store, BUSY_VALUES + 100 * number, 100);
    CHECK_EQUAL(count_found(store, BUSY_VALUES + 100 * number, 100), 100);
    count_found(store, 0, 100);
}

static void forks_while_threads_work(void)
{
    enum { FORKS = 20 };
    FlStore *store = open_store(PLENTY, 0);
    put_values(store, 0, BUSY_VALUES);
    start_crowd(store);
    for (int i = 0; i < FORKS; i++)
        join_child(start_child(write_own_values, store, i));
    stop_crowd();
    fl_store_release(store);
    CHECK(count_segments() >= 1 + FORKS);
    CHECK_EQUAL(count_found_on_disk(0, BUSY_VALUES + 100 * FORKS), BUSY_VALUES + 100 * FORKS);
}

static void write_and_stall(FlStore *store, int first)
{
    put_values(store, first, 2000);
    pause();
}

static void writers_are_killed(void)
{
    FlStore *store = open_store(PLENTY, 0);
    for (int first = 0; first < 40000; first += 2000) {
        uint64_t before = folder_usage().values;
        pid_t child = start_child(write_and_stall, store, first);
        while (folder_usage().values == before)
            sched_yield();
        CHECK(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
        int written = (int)(folder_usage().values - before);
        CHECK_EQUAL(count_found_on_disk(first, 2000), written);
    }
    fl_store_release(store);
}

static void damage_a_file(Random *random)
{
    FlSegmentList list;
    CHECK(fl_segment_list(FOLDER, &list));
    uint64_t id = list.count ? list.segments[random_int(random, 0, (int)list.count - 1)].id : 0;
    free(list.segments);
    FlSegmentFile which = random_int(random, 0, 1);
    int file = fl_segment_open(FOLDER, id, which, O_WRONLY);
    if (file < 0)
        return;
    int offset = random_int(random, 0, (int)lseek(file, 0, SEEK_END));
    uint8_t noise[500];
    random_fill(random, noise, sizeof noise);
    if (random_one_in(random, 8))
        fl_segment_unlink(FOLDER, id, which);
    else if (random_one_in(random, 4))
        CHECK(ftruncate(file, random_one_in(random, 2) ? offset : 2 * offset) == 0);
    else
        CHECK(pwrite(file, noise, random_size(random, sizeof noise), offset) > 0);
    close(file);
}

static void files_are_damaged_in_use(void)
{
    FlStore *store = open_store(PLENTY, 0), *other = open_store(16 * MIB, 0);
    put_values(other, 0, BUSY_VALUES);
    start_crowd(store);
    Random random = {1};
    for (int round = 0; round < 150; round++) {
        damage_a_file(&random);
        visit_values(other, random_int(&random, 0, BUSY_VALUES - 50), 50);
        if (round % 25 == 0)
            count_found_on_disk(0, BUSY_VALUES);
        if (round == 100)
            CHECK(fl_store_clear(FOLDER));
    }
    stop_crowd();
    check_recovery(store);
    fl_store_release(store);
    fl_store_release(other);
}

static void damage_costs_only_its_value(void)
{
    FlStore *store = open_store(PLENTY, 0);
    put_values(store, 0, 100);
    FlSegmentList list;
    CHECK(fl_segment_list(FOLDER, &list));
    int values = fl_segment_open(FOLDER, list.segments[0].id, FL_SEGMENT_VALUES, O_WRONLY);
    CHECK_EQUAL(pwrite(values, "damage", 6, 25), 6);
    close(values);
    free(list.segments);
    CHECK_EQUAL(visit_values(store, 0, 100), 99);
    CHECK_EQUAL(count_found(store, 0, 100), 100);
    CHECK_EQUAL(count_found_on_disk(0, 100), 100);
    fl_store_release(store);
}

static void folder_is_deleted_in_use(void)
{
    FlStore *store = open_store(PLENTY, 0);
    put_values(store, 0, 100);
    CHECK_EQUAL(count_found(store, 0, 100), 100);
    CHECK(fl_store_clear(FOLDER) && rmdir(FOLDER) == 0 && rmdir("cache") == 0);
    check_recovery(store);
    while (count_found(store, -1, 101)) /* a miss notices, and lets go of the deleted file */
        usleep(20000);
    fl_store_release(store);
}

static void check_falls_back_to_memory(void)
{
    FlStore *store = open_store(PLENTY, MIB);
    put_values(store, 1000, 2000);
    CHECK_EQUAL(count_found(store, 1000, 900), 900);
    CHECK(count_found(store, 1000, 2000) < 1200);
    CHECK_EQUAL(count_found_on_disk(1000, 2000), 0);
    fl_store_release(store);
}

static void folder_is_a_file(void)
{
    CHECK(close(creat("cache", 0666)) == 0);
    check_falls_back_to_memory();
    CHECK(!fl_store_measure(FOLDER, &(FlStoreUsage){0}) && !fl_store_clear(FOLDER));
}

static void use_without_rights(FlStore *store, int count)
{
    const uid_t nobody = 65534;
    CHECK(geteuid() != 0 || setuid(nobody) == 0);
    CHECK_EQUAL(count_found(store, 0, count), count);
    check_falls_back_to_memory();
    CHECK(!fl_store_clear(FOLDER));
}

static void folder_is_read_only(void)
{
    CHECK(mkdir("cache", 0755) == 0 && chmod("cache", 0755) == 0);
    FlStore *store = open_store(PLENTY, 0);
    put_values(store, 0, 100);
    CHECK(chmod(".", 0755) == 0 && chmod(FOLDER, 0555) == 0);
    join_child(start_child(use_without_rights, store, 100));
    CHECK(chmod(FOLDER, 0755) == 0);
    fl_store_release(store);
}

static void file_size_is_limited(void)
{
    FlStore *store = open_store(PLENTY, PLENTY);
    struct rlimit usual;
    CHECK(getrlimit(RLIMIT_FSIZE, &usual) == 0);
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1500, usual.rlim_max}) == 0);
    put_values(store, 0, 50);
    CHECK(setrlimit(RLIMIT_FSIZE, &usual) == 0);
    CHECK_EQUAL(count_found(store, 0, 50), 50);
    int on_disk = count_found_on_disk(0, 50);
    CHECK(on_disk > 0 && on_disk < 50);
    CHECK_EQUAL(fl_store_unsaved(store), 50 - on_disk);
    fl_store_release(store);
}

/* A limit that is lowered unnoticed cuts a write short, as a full disk does. */
static void write_is_cut_short(void)
{
    FlStore *store = open_store(PLENTY, PLENTY);
    put_values(store, 0, 1);
    struct rlimit usual;
    CHECK(getrlimit(RLIMIT_FSIZE, &usual) == 0);
    signal(SIGXFSZ, SIG_IGN);
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){50000, usual.rlim_max}) == 0);
    put_values(store, 1, 199);
    CHECK(setrlimit(RLIMIT_FSIZE, &usual) == 0);
    CHECK_EQUAL(count_found(store, 0, 200), 200);
    CHECK_EQUAL(count_found_on_disk(0, 200), folder_usage().values);
    check_recovery(store);
    fl_store_release(store);
}

static void disk_fills_up(void)
{
    CHECK(mkdir("cache", 0777) == 0);
    if (unshare(CLONE_NEWNS) || mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
        mount("tmpfs", "cache", "tmpfs", 0, "size=4m")) {
        puts("  skipped: this user cannot mount a small disk");
        return;
    }
    FlStore *store = open_store(PLENTY, PLENTY);
    put_values(store, 0, 100);
    int hog = creat("cache/hog", 0666);
    static const char zeros[4096];
    while (write(hog, zeros, sizeof zeros) > 0)
        continue;
    put_values(store, 100, 400);
    CHECK_EQUAL(count_found(store, 0, 500), 500);
    CHECK(count_found_on_disk(0, 500) < 120);

    CHECK(close(hog) == 0 && unlink("cache/hog") == 0);
    check_recovery(store);
    put_values(store, 1000, 6000);
    CHECK_EQUAL(count_found(store, 1000, 6000), 6000);
    struct statvfs disk;
    CHECK(statvfs(FOLDER, &disk) == 0);
    CHECK(disk.f_bavail > disk.f_blocks / 12 && disk.f_bavail < disk.f_blocks / 8);
    fl_store_release(store);
}

void run_fault_tests(void)
{
    RUN(forks_while_threads_work);
    RUN(writers_are_killed);
    RUN(files_are_damaged_in_use);
    RUN(damage_costs_only_its_value);
    RUN(folder_is_deleted_in_use);
    RUN(folder_is_a_file);
    RUN(folder_is_read_only);
    RUN(file_size_is_limited);
    RUN(write_is_cut_short);
    RUN(disk_fills_up);
}
