#ifndef FL_BASE_CLOCK_H
#define FL_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

#define FL_NS_PER_SECOND INT64_C(1000000000)

static inline int64_t fl_clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * FL_NS_PER_SECOND + now.tv_nsec;
}

static inline int64_t fl_now_ns(void)
{
    return fl_clock_ns(CLOCK_MONOTONIC);
}

static inline struct timespec fl_timespec(int64_t ns)
{
    return (struct timespec){ns / FL_NS_PER_SECOND, ns % FL_NS_PER_SECOND};
}

#endif
