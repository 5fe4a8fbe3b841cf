#ifndef FL_BASE_CLOCK_H
#define FL_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

#define FL_NS_PER_SECOND INT64_C(1000000000)

static inline int64_t fl_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * FL_NS_PER_SECOND + now.tv_nsec;
}

#endif
