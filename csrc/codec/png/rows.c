#include "codec/png/rows.h"

#ifdef FL_HAVE_PNG
#include "base/cpu.h"
#include "base/numeric.h"

bool fl_png_rows_init(FlPngRows *rows, FlInflater *inflater, const FlPngLayout *layout, int width,
                      int height, int columns, FlArena *arena)
{
    size_t size = fl_png_row_size(layout, columns);
    /* An odd count of cache lines spreads a group's rows over the cache's sets. */
    size_t stride = fl_round_up(size + 2 * FL_PNG_MARGIN, FL_CACHE_LINE) | FL_CACHE_LINE;
    size_t total = (fl_min(height, FL_PNG_GROUP) + 2) * stride;
    uint8_t *memory = fl_arena_alloc(arena, total);
    if (!memory)
        return false;
    memset(memory, 0, total);
    *rows = (FlPngRows){.inflater = inflater,
                        .row_size = fl_png_row_size(layout, width),
                        .group = {.first = memory + stride + FL_PNG_MARGIN,
                                  .stride = stride,
                                  .size = size,
                                  .pixel_size = (int)fl_png_row_size(layout, 1)}};
    return true;
}

static bool read_filter(const FlPngRows *rows, uint8_t *filter)
{
    return fl_inflater_read(rows->inflater, filter, 1) && *filter < FL_PNG_FILTERS;
}

bool fl_png_rows_read(FlPngRows *rows, int end)
{
    FlPngGroup *group = &rows->group;
    int y = fl_png_rows_end(rows);
    if (group->count)
        memcpy(group->first - group->stride, fl_png_row(rows, y - 1), group->size);
    rows->y = y;
    group->count = fl_min(end - y, FL_PNG_GROUP);
    for (int i = 0; i < group->count; i++)
        if (!read_filter(rows, &group->filters[i]) ||
            !fl_inflater_read(rows->inflater, fl_png_row(rows, y + i), group->size) ||
            !fl_inflater_read(rows->inflater, NULL, rows->row_size - group->size))
            return false;
    fl_png_unfilter(group);
    return true;
}

bool fl_png_rows_check(const FlPngRows *rows, int end)
{
    uint8_t filter;
    for (int y = fl_png_rows_end(rows); y < end; y++)
        if (!read_filter(rows, &filter) || !fl_inflater_read(rows->inflater, NULL, rows->row_size))
            return false;
    return true;
}
#endif
