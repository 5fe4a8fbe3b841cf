#include "base/image.h"

#include <string.h>

#include "base/numeric.h"

static size_t stride_for(int width, int depth)
{
    size_t stride = fl_round_up((size_t)width * depth, FL_SLACK);
    /* At a multiple of 1024, the rows of a column would compete for a few cache sets. */
    return stride % 1024 == 0 ? stride + FL_SLACK : stride;
}

size_t fl_image_size(int width, int height, int channels, int depth)
{
    return (stride_for(width, depth) * height + FL_SLACK) * channels;
}

FlImage fl_image_over(uint8_t *memory, int width, int height, int channels, int depth)
{
    FlImage image = {.stride = (ptrdiff_t)stride_for(width, depth),
                     .width = width,
                     .height = height,
                     .channels = channels,
                     .depth = depth};
    for (int c = 0; c < channels; c++)
        image.plane[c] = memory + fl_image_size(width, height, c, depth);
    return image;
}

bool fl_image_alloc(FlImage *image, FlArena *arena, int width, int height, int channels, int depth)
{
    uint8_t *memory = fl_arena_alloc(arena, fl_image_size(width, height, channels, depth));
    if (memory)
        *image = fl_image_over(memory, width, height, channels, depth);
    return memory != NULL;
}

void fl_image_copy(const FlImage *source, const FlImage *target)
{
    for (int c = 0; c < source->channels; c++)
        for (int y = 0; y < source->height; y++)
            memcpy(fl_image_row(target, c, y), fl_image_row(source, c, y),
                   (size_t)source->width * source->depth);
}

FlImage fl_image_view(const FlImage *image, FlRect rect)
{
    FlImage view = *image;
    view.width = rect.width;
    view.height = rect.height;
    for (int c = 0; c < image->channels; c++)
        view.plane[c] = fl_image_row(image, c, rect.y) + (ptrdiff_t)rect.x * image->depth;
    return view;
}

void fl_image_turn_over(FlImage *image)
{
    for (int c = 0; c < image->channels; c++)
        image->plane[c] = fl_image_row(image, c, image->height - 1);
    image->stride = -image->stride;
}

FlRect fl_rect_intersect(FlRect a, FlRect b)
{
    int left = fl_max(a.x, b.x), top = fl_max(a.y, b.y);
    FlRect common = {left, top, fl_min(a.x + a.width, b.x + b.width) - left,
                     fl_min(a.y + a.height, b.y + b.height) - top};
    return fl_rect_is_empty(common) ? (FlRect){0} : common;
}

FlRect fl_rect_union(FlRect a, FlRect b)
{
    if (fl_rect_is_empty(a))
        return b;
    if (fl_rect_is_empty(b))
        return a;
    int left = fl_min(a.x, b.x), top = fl_min(a.y, b.y);
    return (FlRect){left, top, fl_max(a.x + a.width, b.x + b.width) - left,
                    fl_max(a.y + a.height, b.y + b.height) - top};
}
