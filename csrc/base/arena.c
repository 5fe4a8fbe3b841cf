#include "base/arena.h"

#include <stdint.h>
#include <stdlib.h>

#include "base/numeric.h"

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define UNDER_ASAN
#endif
#endif

#if defined(UNDER_ASAN) || defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
enum { REDZONE = 256 };
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)0)
enum { REDZONE = 0 };
#endif

enum {
    /* After this many resets it may shrink, so one huge image does not hold memory for ever. */
    SHRINK_PERIOD = 256,
    NEVER_SHRINK_BELOW = 8 << 20,
};

struct FlArenaSpill {
    FlArenaSpill *next;
    size_t mark; /* This was the arena's `used` before this allocation. */
};

static unsigned char *spill(FlArena *arena, size_t span)
{
    FlArenaSpill *block = aligned_alloc(FL_SLACK, FL_SLACK + span);
    if (!block)
        return NULL;
    *block = (FlArenaSpill){arena->spills, arena->used};
    arena->spills = block;
    return (unsigned char *)block + FL_SLACK;
}

void *fl_arena_alloc(FlArena *arena, size_t size)
{
    if (size > SIZE_MAX / 4)
        return NULL;
    size_t span = fl_round_up(size, FL_SLACK) + 2 * FL_SLACK + REDZONE;
    unsigned char *start =
        arena->used + span <= arena->capacity ? arena->base + arena->used : spill(arena, span);
    if (!start)
        return NULL;
    arena->used += span;
    if (arena->used > arena->peak)
        arena->peak = arena->used;
    ASAN_POISON_MEMORY_REGION(start, span);
    ASAN_UNPOISON_MEMORY_REGION(start, size + 2 * FL_SLACK);
    return start + FL_SLACK;
}

size_t fl_arena_mark(const FlArena *arena)
{
    return arena->used;
}

void fl_arena_rewind(FlArena *arena, size_t mark)
{
    while (arena->spills && arena->spills->mark >= mark) {
        FlArenaSpill *next = arena->spills->next;
        free(arena->spills);
        arena->spills = next;
    }
    if (mark < arena->capacity)
        ASAN_POISON_MEMORY_REGION(arena->base + mark,
                                  (arena->used < arena->capacity ? arena->used : arena->capacity) -
                                      mark);
    arena->used = mark;
}

static void set_capacity(FlArena *arena, size_t needed)
{
    size_t capacity = fl_round_up(needed + needed / 4 + 1, 4096);
    free(arena->base);
    arena->base = aligned_alloc(FL_SLACK, capacity);
    arena->capacity = arena->base ? capacity : 0;
}

void fl_arena_reset(FlArena *arena)
{
    fl_arena_rewind(arena, 0);
    if (arena->peak > arena->capacity)
        set_capacity(arena, arena->peak);
    if (++arena->resets < SHRINK_PERIOD)
        return;
    if (arena->capacity > NEVER_SHRINK_BELOW && arena->peak < arena->capacity / 4)
        set_capacity(arena, arena->peak);
    arena->resets = 0;
    arena->peak = 0;
}

void fl_arena_free(FlArena *arena)
{
    fl_arena_rewind(arena, 0);
    free(arena->base);
    *arena = (FlArena){0};
}
