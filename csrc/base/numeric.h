/* Holds the small arithmetic that every layer needs. */
#ifndef FL_BASE_NUMERIC_H
#define FL_BASE_NUMERIC_H

#include <stddef.h>
#include <stdint.h>

#define FL_COUNT(array) (sizeof(array) / sizeof((array)[0]))

static inline int fl_min(int a, int b)
{
    return a < b ? a : b;
}

static inline uint64_t fl_min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline int fl_max(int a, int b)
{
    return a > b ? a : b;
}

static inline int fl_clamp(int value, int low, int high)
{
    return fl_min(fl_max(value, low), high);
}

/* The dividend must not be negative. */
static inline int fl_divide_up(int dividend, int divisor)
{
    return (dividend + divisor - 1) / divisor;
}

/* `multiple` must be a power of two. */
static inline size_t fl_round_up(size_t size, size_t multiple)
{
    return (size + multiple - 1) & ~(multiple - 1);
}

#endif
