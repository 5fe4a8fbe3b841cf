#include "base/system.h"

#ifdef __linux__

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/cpu.h"

/* These are the columns of /proc/self/statm that the two limits apply to. */
enum { ADDRESS_SPACE_COLUMN = 0, DATA_COLUMN = 5, STATM_COLUMNS };
enum { RAN_COLUMN, QUEUED_COLUMN, TIME_SLICES_COLUMN, SCHEDSTAT_COLUMNS };

static void name_this_thread(const char *name)
{
    pthread_setname_np(pthread_self(), name);
}

static void init_condition(pthread_cond_t *condition)
{
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &monotonic);
    pthread_condattr_destroy(&monotonic);
}

static bool wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline_ns)
{
    struct timespec deadline = fl_timespec(deadline_ns);
    return pthread_cond_timedwait(condition, lock, &deadline) != ETIMEDOUT;
}

/* Being preempted does not count. */
static int64_t sleeps_so_far(void)
{
    struct rusage usage;
    return getrusage(RUSAGE_THREAD, &usage) == 0 ? usage.ru_nvcsw : 0;
}

static bool has_slept_since(int64_t mark)
{
    return sleeps_so_far() != mark;
}

/* The numbers are zeros if the file cannot be read. */
static void read_numbers(const char *path, int64_t *numbers, int count)
{
    char text[160] = "", *next = text;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        if (read(file, text, sizeof text - 1) < 0)
            text[0] = '\0';
        close(file);
    }
    for (int i = 0; i < count; i++)
        numbers[i] = strtoll(next, &next, 10);
}

static bool task_times(int64_t task, FlTaskTimes *times)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/schedstat", (int)task);
    int64_t numbers[SCHEDSTAT_COLUMNS];
    read_numbers(path, numbers, SCHEDSTAT_COLUMNS);
    *times = (FlTaskTimes){numbers[RAN_COLUMN], numbers[QUEUED_COLUMN]};
    return numbers[TIME_SLICES_COLUMN] != 0; /* A kernel that keeps no such figures shows zeros. */
}

static uint64_t bytes_in_use(int resource)
{
    int64_t pages[STATM_COLUMNS];
    read_numbers("/proc/self/statm", pages, STATM_COLUMNS);
    int column = resource == RLIMIT_AS ? ADDRESS_SPACE_COLUMN : DATA_COLUMN;
    return (uint64_t)(pages[column] * sysconf(_SC_PAGESIZE));
}

/* Huge pages spare faults while the memory fills, and page tables at a fork. */
static void *map_dense(size_t size)
{
    void *memory = fl_posix.map_dense(size);
    if (memory && size >= FL_HUGE_PAGE)
        madvise(memory, size, MADV_HUGEPAGE);
    return memory;
}

static bool has_arm_crc32(void)
{
#if FL_ARM
    return getauxval(AT_HWCAP) & HWCAP_CRC32;
#else
    return false;
#endif
}

const FlSystem fl_linux = {
    .name = "linux",
    .name_this_thread = name_this_thread,
    .init_condition = init_condition,
    .wait_until = wait_until,
    .mark_sleeps = sleeps_so_far,
    .has_slept_since = has_slept_since,
    .task_times = task_times,
    .bytes_in_use = bytes_in_use,
    .map_dense = map_dense,
    .has_arm_crc32 = has_arm_crc32,
};

#endif
