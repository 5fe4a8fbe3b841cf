#include "engine/cache/splice.h"

#include "base/cpu.h"
#include "ops/head.h"

static bool covers(const FlImage *image, FlCanvas canvas)
{
    return image->width == canvas.width && image->height == canvas.height &&
           image->channels == canvas.channels;
}

/* Kernels step through many short rows at once, and would wait for memory at each. These are real
 * loads, since a burst of prefetch hints gains far less. */
static void load_into_cpu_cache(const FlImage *image)
{
    enum { MAX_BYTES = 2 << 20 };
    int row_size = image->width * image->depth;
    if ((int64_t)row_size * image->height * image->channels > MAX_BYTES)
        return;
    for (int c = 0; c < image->channels; c++) {
        for (int y = 0; y < image->height; y++) {
            const volatile uint8_t *row = fl_image_row(image, c, y);
            for (int at = 0; at < row_size + FL_CACHE_LINE - 1; at += FL_CACHE_LINE)
                (void)row[at];
        }
    }
}

bool fl_splice_cached_sample(FlTrace *trace, const FlCachedSample *cached)
{
    FlStep *image = fl_head_cut(trace), *mask = trace->mask_head;
    if (!covers(&cached->image, image->out) || cached->image.depth != fl_canvas_depth(image->out) ||
        (mask && !covers(&cached->mask, mask->out)))
        return false;
    image->primitive = NULL;
    if (mask)
        mask->primitive = NULL;
    fl_trace_map_regions(trace);
    image->tile.image = fl_image_view(&cached->image, image->needed);
    if (image->needed.width < image->out.width)
        load_into_cpu_cache(&image->tile.image);
    if (mask)
        mask->tile.image = fl_image_view(&cached->mask, mask->needed);
    return true;
}

static FlImage shape_of(FlCanvas canvas, int depth)
{
    return (FlImage){.width = canvas.width,
                     .height = canvas.height,
                     .channels = canvas.channels,
                     .depth = depth};
}

bool fl_splice_request_head(FlTrace *trace, FlCache *cache, int mask_depth)
{
    FlStep *image = fl_head_cut(trace), *mask = trace->mask_head;
    FlCachedSample shapes = {.image = shape_of(image->out, fl_canvas_depth(image->out))};
    if (mask)
        shapes.mask = shape_of(mask->out, mask_depth);
    if (!fl_cache_has_room(cache, fl_cached_sample_size(&shapes)))
        return false;
    image->needed = fl_whole(image->out);
    if (mask)
        mask->needed = fl_whole(mask->out);
    return true;
}

static bool apply_pending(const FlStep *step, FlArena *arena, FlImage *image)
{
    FlTile tile = step->tile;
    FlStatus status = fl_tile_settle(&tile, 0, arena);
    *image = tile.image;
    return status == FL_OK;
}

void fl_splice_store_head(FlTrace *trace, FlCache *cache, FlHash key, FlArena *arena)
{
    FlCachedSample cached = {.source = trace->image_source->out};
    if (apply_pending(fl_head_cut(trace), arena, &cached.image) &&
        (!trace->mask_head || apply_pending(trace->mask_head, arena, &cached.mask)))
        fl_cache_put(cache, key, &cached, arena);
}
