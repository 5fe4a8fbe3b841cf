#include "store/fixture.h"

#include <fcntl.h>
#include <ftw.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LARGEST_VALUE = 2000, HANG_SECONDS = 120 };

static int remove_item(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

void run_test(const char *name, void (*test)(void))
{
    char directory[] = "/tmp/fastloader-store-XXXXXX";
    CHECK(mkdtemp(directory));
    printf("%s\n", name);
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        alarm(HANG_SECONDS);
        CHECK(chdir(directory) == 0);
        test();
        exit(0); /* lets LeakSanitizer look */
    }
    join_child(child);
    CHECK(nftw(directory, remove_item, 8, FTW_DEPTH | FTW_PHYS) == 0);
}

FlStore *open_store(uint64_t disk_bytes, uint64_t memory_bytes)
{
    FlStore *store = fl_store_open(&(FlStoreOptions){.folder = FOLDER, disk_bytes, memory_bytes});
    CHECK(store);
    return store;
}

static FlHash key_of(int number)
{
    return fl_hash(&number, sizeof number, 0);
}

static size_t make_value(int number, uint8_t value[LARGEST_VALUE])
{
    Random random = {key_of(number).high};
    size_t size = random_int(&random, 0, LARGEST_VALUE);
    random_fill(&random, value, size);
    return size;
}

void put_values(FlStore *store, int first, int count)
{
    uint8_t value[LARGEST_VALUE];
    for (int number = first; number < first + count; number++)
        fl_store_put(store, key_of(number), value, make_value(number, value));
}

int count_found(FlStore *store, int first, int count)
{
    /* Not on the heap: a sanitizer's allocator may not survive a fork in another thread. */
    static _Thread_local _Alignas(FL_SLACK) uint8_t scratch[1 << 16];
    FlArena arena = {.base = scratch, .capacity = sizeof scratch};
    int found = 0;
    for (int number = first; number < first + count; number++) {
        uint8_t expected[LARGEST_VALUE];
        size_t size;
        const void *value = fl_store_get(store, key_of(number), &arena, &size);
        if (value) {
            CHECK_EQUAL(size, make_value(number, expected));
            CHECK(memcmp(value, expected, size) == 0);
            CHECK_EQUAL((uintptr_t)value % FL_SLACK, 0);
            found++;
        }
        fl_arena_rewind(&arena, 0);
    }
    arena.base = NULL;
    fl_arena_free(&arena);
    return found;
}

int count_found_on_disk(int first, int count)
{
    FlStore *store = open_store(PLENTY, 0);
    int found = count_found(store, first, count);
    fl_store_release(store);
    return found;
}

int visit_values(FlStore *store, int first, int count)
{
    int found = 0;
    for (int number = first; number < first + count; number++) {
        if (!fl_store_wants(store, (const uint8_t *)&(uint64_t){(uint64_t)number << 32}, 8))
            continue;
        if (count_found(store, number, 1))
            found++;
        else
            put_values(store, number, 1);
    }
    return found;
}

pid_t start_child(void (*body)(FlStore *store, int number), FlStore *store, int number)
{
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        alarm(HANG_SECONDS);
        body(store, number);
        _exit(0);
    }
    return child;
}

void join_child(pid_t child)
{
    int status;
    CHECK_EQUAL(waitpid(child, &status, 0), child);
    CHECK_EQUAL(status, 0);
}

FlStoreUsage folder_usage(void)
{
    FlStoreUsage usage;
    CHECK(fl_store_measure(FOLDER, &usage));
    return usage;
}

size_t count_segments(void)
{
    FlSegmentList list;
    CHECK(fl_segment_list(FOLDER, &list));
    free(list.segments);
    return list.count;
}

static int age_item(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)type, (void)walk;
    struct timespec yesterday = {.tv_sec = status->st_mtime - 86400};
    return utimensat(AT_FDCWD, path, (struct timespec[]){yesterday, yesterday},
                     AT_SYMLINK_NOFOLLOW);
}

void age_segments(void)
{
    CHECK(nftw(FOLDER, age_item, 8, FTW_PHYS) == 0);
}
