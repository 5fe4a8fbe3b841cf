#include "ops/kernels/resize.h"

#include <stdatomic.h>
#include <string.h>

#include "ops/kernels/resize_passes.h"

/* Says when Pillow resizes the height before the width. */
typedef enum PillowOrder {
    WHEN_HEIGHT_SHRINKS_MORE, /* Pillow does this from 13.0 on. */
    WHEN_VERY_TALL,           /* Pillow does this from 12.2 on. */
    NEVER,
} PillowOrder;

static atomic_int pillow_order = WHEN_HEIGHT_SHRINKS_MORE;

void fl_resize_follow_pillow(int major, int minor)
{
    PillowOrder order = major >= 13                 ? WHEN_HEIGHT_SHRINKS_MORE
                        : major == 12 && minor >= 2 ? WHEN_VERY_TALL
                                                    : NEVER;
    atomic_store(&pillow_order, order);
}

int fl_resize_pillow_rule(void)
{
    return atomic_load(&pillow_order);
}

static bool goes_down_first(const FlResize *resize)
{
    int rows_lost = resize->y.in_size - resize->y.out_size;
    if (resize->dialect != FL_RESIZE_PILLOW || rows_lost <= 0)
        return false;
    PillowOrder order = atomic_load_explicit(&pillow_order, memory_order_relaxed);
    if (order == WHEN_HEIGHT_SHRINKS_MORE)
        return rows_lost > 2 * (resize->x.in_size - resize->x.out_size);
    return order == WHEN_VERY_TALL && resize->y.in_size > 100 * (int64_t)resize->x.in_size;
}

static const FlResizePasses *passes_for(const FlImage *source)
{
    /* Vector passes pad weights and bands, which would take gigabytes for a very long strip. */
    enum { LONGEST_FOR_VECTORS = 1 << 17 };
    static const FlResizePasses passes[FL_CPU_LEVELS] = {
        {fl_resize_across_c, fl_resize_down_c, fl_resize_across_real_c, fl_resize_down_real_c},
#if FL_X86
        {fl_resize_across_avx2, fl_resize_down_avx2, fl_resize_across_real_avx2,
         fl_resize_down_real_avx2},
        {fl_resize_across_avx512, fl_resize_down_avx512, fl_resize_across_real_avx2,
         fl_resize_down_real_avx2},
#elif FL_ARM
        {fl_resize_across_neon, fl_resize_down_neon, fl_resize_across_real_neon,
         fl_resize_down_real_neon},
#endif
    };
    bool strip = source->width > LONGEST_FOR_VECTORS || source->height > LONGEST_FOR_VECTORS;
    return &passes[strip ? FL_CPU_C : fl_cpu_level()];
}

static FlSpan columns_of(FlRect rect)
{
    return (FlSpan){rect.x, rect.x + rect.width};
}

static FlSpan rows_of(FlRect rect)
{
    return (FlSpan){rect.y, rect.y + rect.height};
}

FlRect fl_resize_source(const FlResize *resize, FlRect window)
{
    FlSpan x = fl_taps_source(resize, &resize->x, columns_of(window));
    FlSpan y = fl_taps_source(resize, &resize->y, rows_of(window));
    return (FlRect){x.start, y.start, x.end - x.start, y.end - y.start};
}

static void copy_nearest(const FlTaps *columns, const FlTaps *rows, const FlImage *source,
                         const FlImage *result)
{
    const int *picks = columns->first;
    int width = result->width;
    for (int c = 0; c < source->channels; c++) {
        for (int y = 0; y < result->height; y++) {
            const uint8_t *in = fl_image_row(source, c, rows->first[y]);
            uint8_t *out = fl_image_row(result, c, y);
            if (y > 0 && rows->first[y] == rows->first[y - 1]) {
                memcpy(out, out - result->stride, (size_t)width * result->depth);
            } else if (result->depth == 1) {
                for (int x = 0; x < width; x++)
                    out[x] = in[picks[x]];
            } else {
                for (int x = 0; x < width; x++)
                    memcpy(out + 4 * x, in + 4 * picks[x], 4);
            }
        }
    }
}

static bool run_passes(const FlResize *resize, const FlTaps *columns, const FlTaps *rows,
                       const FlImage *source, const FlImage *result, FlArena *arena)
{
    const FlResizePasses *passes = passes_for(source);
    int channels = source->channels;
    FlImage between;
    if (!fl_resize_is_fixed_point(resize))
        return fl_image_alloc(&between, arena, result->width, source->height, channels, 4) &&
               passes->across_real(columns, source, &between, arena) &&
               passes->down_real(rows, &between, result, arena);
    if (fl_axis_is_unchanged(&resize->x))
        return passes->down(rows, source, result, arena);
    if (fl_axis_is_unchanged(&resize->y))
        return passes->across(columns, source, result, arena);
    if (goes_down_first(resize))
        return fl_image_alloc(&between, arena, source->width, result->height, channels, 1) &&
               passes->down(rows, source, &between, arena) &&
               passes->across(columns, &between, result, arena);
    return fl_image_alloc(&between, arena, result->width, source->height, channels, 1) &&
           passes->across(columns, source, &between, arena) &&
           passes->down(rows, &between, result, arena);
}

static bool resize_planes(const FlResize *resize, const FlImage *source, FlRect window,
                          FlArena *arena, const FlImage *result)
{
    FlTaps columns, rows;
    if (!fl_taps_compute(resize, &resize->x, columns_of(window), arena, &columns) ||
        !fl_taps_compute(resize, &resize->y, rows_of(window), arena, &rows))
        return false;
    /* Vectors weigh single taps faster than plain C picks them, unless most inputs go unused. */
    bool weighing_pays = fl_cpu_level() > FL_CPU_C && source->depth == 1 &&
                         source->width <= 3 * result->width && source->height <= 3 * result->height;
    if (!fl_resize_is_nearest(resize) || weighing_pays)
        return run_passes(resize, &columns, &rows, source, result, arena);
    copy_nearest(&columns, &rows, source, result);
    return true;
}

FlStatus fl_resize(const FlResize *resize, const FlImage *source, FlRect window, FlArena *arena,
                   FlImage *result)
{
    FlImage distinct = *source; /* `result` may be the same object. */
    if (!fl_image_alloc(result, arena, window.width, window.height, source->channels,
                        source->depth))
        return FL_NO_MEMORY;
    bool grey = fl_image_repeats_plane(&distinct);
    if (grey)
        distinct.channels = 1;

    size_t mark = fl_arena_mark(arena);
    bool done = resize_planes(resize, &distinct, window, arena, result);
    fl_arena_rewind(arena, mark);
    if (!done)
        return FL_NO_MEMORY;
    for (int c = 1; grey && c < 3; c++)
        memcpy(result->plane[c], result->plane[0], result->stride * result->height);
    return FL_OK;
}
