/* An arena is one thread's scratch memory for one sample. Once warm, it makes no system
 * allocation. */
#ifndef FL_BASE_ARENA_H
#define FL_BASE_ARENA_H

#include <stddef.h>

/* Allocations are aligned to this, and this many bytes before and after each may be read or
 * overwritten, so vector kernels need no scalar tails. */
#define FL_SLACK 64

typedef struct FlArenaSpill FlArenaSpill;

/* All zeros is an empty arena. */
typedef struct FlArena {
    unsigned char *base;
    size_t capacity;
    size_t used;          /* It counts spills too, so it may exceed the capacity. */
    size_t peak;          /* This is the highest `used` since the last check for shrinking. */
    unsigned resets;      /* This is the number of resets since that check. */
    FlArenaSpill *spills; /* These did not fit. Rewinding past one frees it. */
} FlArena;

/* Returns uninitialised memory that lives until the next reset, or NULL when out of memory. */
void *fl_arena_alloc(FlArena *arena, size_t size);

/* Rewinding to a mark gives back all that was allocated after it, so the next allocation
 * reuses memory that is still in the cache. */
size_t fl_arena_mark(const FlArena *arena);
void fl_arena_rewind(FlArena *arena, size_t mark);

/* Gives back everything, and fits the capacity to what recent samples needed. */
void fl_arena_reset(FlArena *arena);
void fl_arena_free(FlArena *arena);

#endif
