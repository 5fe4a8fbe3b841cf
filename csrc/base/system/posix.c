/* The versions for macOS. They also run on Linux, where they are tested. */
#include "base/system.h"

#include <sys/mman.h>
#include <sys/resource.h>

#ifdef __APPLE__
#include <mach/mach.h>
#endif

#include "base/clock.h"

/* A thread on macOS gets 512 KiB. This is what the codecs are tested with on Linux. */
enum { STACK_SIZE = 8 << 20 };
/* Two clocks that are read one after the other never agree exactly. */
enum { SHORTEST_SLEEP_NS = 25000 };

static void name_this_thread(const char *name)
{
#ifdef __APPLE__
    pthread_setname_np(name);
#else
    pthread_setname_np(pthread_self(), name);
#endif
}

static void init_condition(pthread_cond_t *condition)
{
    pthread_cond_init(condition, NULL);
}

/* The condition goes by the calendar's clock, which may be set, so the steady one decides. */
static bool wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline_ns)
{
    struct timespec date = fl_timespec(fl_clock_ns(CLOCK_REALTIME) + (deadline_ns - fl_now_ns()));
    pthread_cond_timedwait(condition, lock, &date);
    return fl_now_ns() < deadline_ns;
}

/* POSIX counts sleeps only for a whole process. By these clocks, being preempted counts too. */
static int64_t time_off_core(void)
{
    return fl_now_ns() - fl_clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

static bool has_slept_since(int64_t mark)
{
    return time_off_core() - mark > SHORTEST_SLEEP_NS;
}

/* POSIX does not tell how long a task has waited for a core. */
static bool task_times(int64_t task, FlTaskTimes *times)
{
    (void)task, (void)times;
    return false;
}

static uint64_t bytes_in_use(int resource)
{
#ifdef __APPLE__
    mach_task_basic_info_data_t info;
    mach_msg_type_number_t count = MACH_TASK_BASIC_INFO_COUNT;
    if (resource == RLIMIT_AS && task_info(mach_task_self(), MACH_TASK_BASIC_INFO,
                                           (task_info_t)&info, &count) == KERN_SUCCESS)
        return info.virtual_size;
#endif
    (void)resource;
    return 0;
}

static void *map_dense(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

static bool has_arm_crc32(void)
{
#if defined(__ARM_FEATURE_CRC32) || (defined(__APPLE__) && defined(__aarch64__))
    return true;
#else
    return false;
#endif
}

const FlSystem fl_posix = {
    .name = "posix",
    .stack_size = STACK_SIZE,
    .name_this_thread = name_this_thread,
    .init_condition = init_condition,
    .wait_until = wait_until,
    .mark_sleeps = time_off_core,
    .has_slept_since = has_slept_since,
    .task_times = task_times,
    .bytes_in_use = bytes_in_use,
    .map_dense = map_dense,
    .has_arm_crc32 = has_arm_crc32,
};
