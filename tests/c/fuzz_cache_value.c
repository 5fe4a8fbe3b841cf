/* Whatever parses as a kept sample has all of its pixels within the value, and survives being
 * written again. */
#include <string.h>

#include "engine/cache/value.h"
#include "support/check.h"
#include "support/sample_files.h"

enum { HEADER_WORDS = 16 };

static void check_same(const FlImage *a, const FlImage *b)
{
    CHECK(a->width == b->width && a->height == b->height && a->channels == b->channels &&
          a->depth == b->depth);
    for (int c = 0; c < a->channels; c++)
        for (int y = 0; y < a->height; y++)
            CHECK(
                !memcmp(fl_image_row(a, c, y), fl_image_row(b, c, y), (size_t)a->width * a->depth));
}

static void try_value(const uint8_t *value, size_t size, FlArena *arena)
{
    FlCachedSample cached, again;
    if (!fl_cached_sample_parse(value, size, &cached))
        return;
    CHECK_EQUAL(fl_cached_sample_size(&cached), size);
    uint8_t *copy = fl_arena_alloc(arena, size);
    CHECK(copy);
    fl_cached_sample_write(&cached, copy);
    CHECK(fl_cached_sample_parse(copy, size, &again));
    check_same(&cached.image, &again.image);
    check_same(&cached.mask, &again.mask);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    FlArena arena = {0};
    uint8_t *value = copy_with_slack((FlBytes){data, size}, &arena);
    try_value(value, size, &arena);
    /* Again with small numbers in the header and a likely size, which get past the checks. */
    if (size >= HEADER_WORDS * sizeof(uint32_t)) {
        for (size_t i = 0; i < HEADER_WORDS; i++)
            memcpy(value + 4 * i, &(uint32_t){data[i] % 16}, 4);
        try_value(value, size / FL_SLACK * FL_SLACK, &arena);
    }
    fl_arena_free(&arena);
    return 0;
}
