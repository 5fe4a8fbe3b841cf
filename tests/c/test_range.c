/* Ranges, and the pool of descriptors under them. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "io/descriptors.h"
#include "io/range.h"
#include "support/check.h"
#include "support/random.h"
#include "support/shard_check.h"

enum { FILES = 300, LIMIT = 64, THREADS = 12, READS = 2000, SIZE = 64 };

static char folder[] = "/tmp/fastloader-range-XXXXXX";
static char paths[FILES][64];
static FlStamp stamps[FILES];

static FlStamp write_file(const char *path, const void *data, size_t size)
{
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    struct stat status;
    CHECK(file >= 0 && write(file, data, size) == (ssize_t)size && fstat(file, &status) == 0);
    close(file);
    return fl_stamp_of(&status);
}

static void write_numbered(int number)
{
    uint16_t words[SIZE / 2];
    for (int i = 0; i < SIZE / 2; i++)
        words[i] = (uint16_t)(number * SIZE + 2 * i);
    stamps[number] = write_file(paths[number], words, SIZE);
}

static FlRangeResult read_word(int number, int offset)
{
    FlRange range = {.path = paths[number], .stamp = stamps[number], .wanted = {offset, 2}};
    uint16_t word;
    FlRangeResult result = fl_read_reach(&range, (uint8_t *)&word);
    CHECK(result != FL_RANGE_READ || word == number * SIZE + offset);
    return result;
}

/* Half of the reads go to a few files, so that threads share descriptors. */
static void *read_at_random(void *random)
{
    for (int i = 0; i < READS; i++) {
        int number = random_int(random, 0, i % 2 ? FILES - 1 : 2);
        CHECK_EQUAL(read_word(number, 2 * random_int(random, 0, SIZE / 2 - 1)), FL_RANGE_READ);
        if (random_one_in(random, 200))
            fl_close_idle_descriptors();
    }
    return NULL;
}

static void test_threads_and_forks(void)
{
    pthread_t threads[THREADS];
    Random randoms[THREADS];
    for (int i = 0; i < THREADS; i++) {
        randoms[i] = (Random){i};
        CHECK_EQUAL(pthread_create(&threads[i], NULL, read_at_random, &randoms[i]), 0);
    }
    for (int i = 0; i < 5; i++) {
        pid_t child = fork();
        if (child == 0) {
            for (int number = 0; number < FILES; number++)
                CHECK_EQUAL(read_word(number, 0), FL_RANGE_READ);
            _exit(0);
        }
        int status;
        CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static int count_open(void)
{
    int count = 0;
    for (int file = 0; file < LIMIT; file++)
        count += fcntl(file, F_GETFD) >= 0;
    return count;
}

static void test_pool_gives_way_when_descriptors_run_out(void)
{
    CHECK_EQUAL(read_word(0, 0), FL_RANGE_READ);
    int taken[LIMIT], count = 0;
    while ((taken[count] = dup(STDERR_FILENO)) >= 0)
        count++;
    for (int number = 1; number < FILES; number++)
        CHECK_EQUAL(read_word(number, 0), FL_RANGE_READ);
    while (count)
        close(taken[--count]);
}

static void test_changed_files(void)
{
    for (int number = 0; number < 4; number++)
        CHECK_EQUAL(read_word(number, 0), FL_RANGE_READ);
    const struct timespec long_ago[2] = {{1, 0}, {1, 0}};
    CHECK(truncate(paths[0], SIZE / 2) == 0 && utimensat(AT_FDCWD, paths[1], long_ago, 0) == 0);
    CHECK(rename(paths[0], paths[2]) == 0 && unlink(paths[3]) == 0);
    for (int number = 0; number < 3; number++)
        CHECK_EQUAL(read_word(number, 0), number ? FL_RANGE_CHANGED : FL_RANGE_FAILED);
    CHECK(read_word(3, 0) == FL_RANGE_FAILED && errno == ENOENT);
    for (int number = 0; number < 4; number++) {
        write_numbered(number);
        CHECK_EQUAL(read_word(number, 2), FL_RANGE_READ);
    }
}

static void test_checksums_and_limits(void)
{
    uint8_t bytes[] = "..a payload....";
    append_checksum(bytes + 2, 9);
    FlRange range = {paths[0], write_file(paths[0], bytes, 15), {4, 7}, {2, 9}};
    FlArena arena = {0};
    const uint8_t *data;
    size_t size;
    CHECK(fl_range_is_valid(&range));
    CHECK_EQUAL(fl_read_range(&range, 13, &arena, &data, &size), FL_OK);
    CHECK(size == 7 && memcmp(data, "payload", size) == 0);
    CHECK_EQUAL(fl_read_range(&range, 12, &arena, &data, &size), FL_DECLINED);
    bytes[2] ^= 1;
    range.stamp = write_file(paths[0], bytes, 15);
    CHECK_EQUAL(fl_read_reach(&range, bytes), FL_RANGE_CORRUPT);
    fl_arena_free(&arena);

    CHECK(!fl_range_is_valid(&(FlRange){"", {.size = 15}, {4, 8}, {2, 9}}));
    CHECK(!fl_range_is_valid(&(FlRange){"", {.size = 14}, {4, 7}, {2, 9}}));
    CHECK(!fl_range_is_valid(&(FlRange){"", {.size = 15}, {4, UINT64_MAX}, {0, 0}}));
}

int main(void)
{
    CHECK(mkdtemp(folder) && setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, LIMIT}) == 0);
    for (int number = 0; number < FILES; number++) {
        snprintf(paths[number], sizeof paths[number], "%s/%d", folder, number);
        write_numbered(number);
    }
    int open_before = count_open();
    test_threads_and_forks();
    CHECK(count_open() <= open_before + LIMIT / 8);
    test_pool_gives_way_when_descriptors_run_out();
    test_changed_files();
    test_checksums_and_limits();
    fl_close_idle_descriptors();
    CHECK_EQUAL(count_open(), open_before);
    for (int number = 0; number < FILES; number++)
        unlink(paths[number]);
    return rmdir(folder);
}
