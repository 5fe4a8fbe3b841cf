/* Preloaded into a process, counts the calls by which the engine measures itself. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <time.h>

enum { TRIALS = 20000 };

static atomic_long clock_calls, usage_calls;
static int (*real_clock)(clockid_t, struct timespec *);
static int (*real_usage)(__rusage_who_t, struct rusage *);

__attribute__((constructor)) static void find_originals(void)
{
    *(void **)&real_clock = dlsym(RTLD_NEXT, "clock_gettime");
    *(void **)&real_usage = dlsym(RTLD_NEXT, "getrusage");
}

int clock_gettime(clockid_t clock, struct timespec *time)
{
    clock_calls++;
    return real_clock(clock, time);
}

int getrusage(__rusage_who_t who, struct rusage *usage)
{
    usage_calls++;
    return real_usage(who, usage);
}

static double thread_seconds(void)
{
    struct timespec now;
    real_clock(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* The processor time that the calls since the last time of asking have cost. */
double take_measuring_seconds(void)
{
    struct timespec time;
    struct rusage usage;
    double start = thread_seconds();
    for (int i = 0; i < TRIALS; i++)
        real_clock(CLOCK_MONOTONIC, &time);
    double middle = thread_seconds();
    for (int i = 0; i < TRIALS; i++)
        real_usage(RUSAGE_THREAD, &usage);
    double clocks = (middle - start) * (double)atomic_exchange(&clock_calls, 0);
    double usages = (thread_seconds() - middle) * (double)atomic_exchange(&usage_calls, 0);
    return (clocks + usages) / TRIALS;
}
