/* Defines planar images in arena memory. */
#ifndef FL_BASE_IMAGE_H
#define FL_BASE_IMAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/arena.h"

#define FL_MAX_CHANNELS 3
/* No image, decoded or transformed, has a longer side; sums of a few sides fit an int. */
#define FL_MAX_SIDE (1 << 24)

typedef struct FlRect {
    int x, y, width, height;
} FlRect;

/* An image is a view that owns nothing. FL_SLACK bytes before and after any row may be read; they
 * hold anything. In an image fresh from fl_image_alloc, each row may also be written up to the next
 * multiple of FL_SLACK bytes. Planes may alias each other, as when grey stands for RGB. */
typedef struct FlImage {
    uint8_t *plane[FL_MAX_CHANNELS];
    /* It counts the bytes to the next row, and is negative in an upside-down view. */
    ptrdiff_t stride;
    int width, height;
    int channels; /* It is 1 or 3. */
    int depth;    /* A value has 1 byte for uint8, and 4 for float32 or for a mask's int32. */
} FlImage;

/* Allocates an image whose rows are aligned to FL_SLACK. Returns false when out of memory. */
bool fl_image_alloc(FlImage *image, FlArena *arena, int width, int height, int channels, int depth);

/* These do the same in other memory than an arena's. It has the size that the first returns, is
 * aligned to FL_SLACK, and has FL_SLACK more bytes on each side. */
size_t fl_image_size(int width, int height, int channels, int depth);
FlImage fl_image_over(uint8_t *memory, int width, int height, int channels, int depth);

/* Copies all of `source` to an image of its size, and writes nothing beyond that. */
void fl_image_copy(const FlImage *source, const FlImage *target);

/* Returns a view of `rect`, which must lie inside the image. */
FlImage fl_image_view(const FlImage *image, FlRect rect);

static inline uint8_t *fl_image_row(const FlImage *image, int channel, int y)
{
    return image->plane[channel] + y * image->stride;
}

/* Turns the view upside down. No pixel moves. */
void fl_image_turn_over(FlImage *image);

/* Returns whether one plane stands for all three channels. */
static inline bool fl_image_repeats_plane(const FlImage *image)
{
    uint8_t *const *plane = image->plane;
    return image->channels == 3 && plane[0] && plane[0] == plane[1] && plane[0] == plane[2];
}

static inline bool fl_rect_is_empty(FlRect rect)
{
    return rect.width <= 0 || rect.height <= 0;
}

static inline double fl_rect_area(FlRect rect)
{
    return (double)rect.width * rect.height;
}

static inline bool fl_rect_contains(FlRect outer, FlRect inner)
{
    return inner.x >= outer.x && inner.x + inner.width <= outer.x + outer.width &&
           inner.y >= outer.y && inner.y + inner.height <= outer.y + outer.height;
}

/* Returns the part that both rectangles cover, or all zeros if there is none. */
FlRect fl_rect_intersect(FlRect a, FlRect b);
/* Returns the smallest rectangle around both. An empty rectangle is ignored. */
FlRect fl_rect_union(FlRect a, FlRect b);

#endif
