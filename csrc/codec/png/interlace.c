#include "codec/png/interlace.h"

#ifdef FL_HAVE_PNG
#include "base/numeric.h"
#include "codec/png/rows.h"

typedef struct Axis {
    int first, step;
} Axis;

typedef struct Pass {
    Axis across, down;
} Pass;

/* Counts a pass's columns or rows before the image's column or row `end`. */
static int count_before(Axis axis, int end)
{
    return (end - axis.first + axis.step - 1) / axis.step;
}

static void spread(const FlImage *line, const FlImage *image, int x, int step, int y)
{
    for (int c = 0; c < line->channels; c++) {
        const uint8_t *from = line->plane[c];
        uint8_t *to = fl_image_row(image, c, y) + x * line->depth;
        for (int i = 0, width = line->width; line->depth == 1 && i < width; i++)
            to[i * step] = from[i];
        for (int i = 0; line->depth == 4 && i < line->width; i++)
            memcpy(to + 4 * i * step, from + 4 * i, 4);
    }
}

static FlStatus read_pass(FlInflater *inflater, const FlPngConverter *converter, Pass pass,
                          FlRect region, const FlImage *image, FlArena *arena)
{
    const FlPngLayout *layout = converter->layout;
    Axis across = pass.across, down = pass.down;
    int width = count_before(across, layout->width), height = count_before(down, layout->height);
    if (width == 0 || height == 0)
        return FL_OK;
    int left = count_before(across, region.x),
        right = count_before(across, region.x + region.width);
    int top = count_before(down, region.y);
    int end = left < right ? count_before(down, region.y + region.height) : 0;
    FlPngRows rows;
    FlImage line;
    if (!fl_png_rows_init(&rows, inflater, layout, width, end, right, arena) ||
        !fl_image_alloc(&line, arena, fl_max(right - left, 1), 1, image->channels, image->depth))
        return FL_NO_MEMORY;
    while (fl_png_rows_end(&rows) < end) {
        if (!fl_png_rows_read(&rows, end))
            return FL_DECLINED;
        for (int y = fl_max(rows.y, top); y < fl_png_rows_end(&rows); y++) {
            fl_png_convert_row(converter, fl_png_row(&rows, y), left, &line, 0);
            spread(&line, image, across.first + left * across.step - region.x, across.step,
                   down.first + y * down.step - region.y);
        }
    }
    return fl_png_rows_check(&rows, height) ? FL_OK : FL_DECLINED;
}

FlStatus fl_png_read_passes(FlInflater *inflater, const FlPngConverter *converter, FlRect region,
                            const FlImage *image, FlArena *arena)
{
    static const Pass passes[] = {
        {{0, 8}, {0, 8}}, {{4, 8}, {0, 8}}, {{0, 4}, {4, 8}}, {{2, 4}, {0, 4}},
        {{0, 2}, {2, 4}}, {{1, 2}, {0, 2}}, {{0, 1}, {1, 2}},
    };
    size_t mark = fl_arena_mark(arena);
    FlStatus status = FL_OK;
    for (size_t i = 0; i < FL_COUNT(passes) && status == FL_OK; i++) {
        status = read_pass(inflater, converter, passes[i], region, image, arena);
        fl_arena_rewind(arena, mark);
    }
    return status;
}
#endif
