#include "engine/cache/value.h"

#include <string.h>

#include "base/numeric.h"

enum { ALIGNMENT = 64 };

typedef struct Shape {
    uint32_t width, height, channels, depth;
} Shape;

typedef struct Layout {
    Shape shape;
    uint32_t planes;
} Layout;

typedef struct Header {
    uint32_t version;
    Shape source;
    Layout image, mask;
    uint32_t zero;
} Header;

_Static_assert(sizeof(Header) == ALIGNMENT, "the header is part of the format");
_Static_assert(sizeof(Header) >= FL_SLACK, "the header is the slack before the first row");

static Layout layout_of(const FlImage *image)
{
    Shape shape = {image->width, image->height, image->channels, image->depth};
    return (Layout){shape, fl_image_repeats_plane(image) ? 1 : shape.channels};
}

static uint64_t plane_size(Shape shape)
{
    return fl_round_up((uint64_t)shape.width * shape.height * shape.depth, ALIGNMENT);
}

static uint64_t size_of(Layout layout)
{
    return layout.planes * plane_size(layout.shape);
}

uint64_t fl_cached_sample_size(const FlCachedSample *cached)
{
    return sizeof(Header) + size_of(layout_of(&cached->image)) + size_of(layout_of(&cached->mask));
}

static uint8_t *write_planes(const FlImage *image, Layout layout, uint8_t *to)
{
    size_t row_size = (size_t)image->width * image->depth;
    for (int c = 0; c < (int)layout.planes; c++) {
        uint8_t *end = to + plane_size(layout.shape);
        for (int y = 0; y < image->height; y++, to += row_size)
            memcpy(to, fl_image_row(image, c, y), row_size);
        memset(to, 0, (size_t)(end - to));
        to = end;
    }
    return to;
}

void fl_cached_sample_write(const FlCachedSample *cached, uint8_t *value)
{
    FlCanvas source = cached->source;
    Header header = {
        .version = FL_CACHED_SAMPLE_VERSION,
        .source = {source.width, source.height, source.channels, fl_canvas_depth(source)},
        .image = layout_of(&cached->image),
        .mask = layout_of(&cached->mask),
    };
    memcpy(value, &header, sizeof header);
    uint8_t *mask = write_planes(&cached->image, header.image, value + sizeof header);
    write_planes(&cached->mask, header.mask, mask);
}

static bool is_shape(Shape shape)
{
    return shape.width >= 1 && shape.width <= FL_MAX_SIDE && shape.height >= 1 &&
           shape.height <= FL_MAX_SIDE && (shape.channels == 1 || shape.channels == 3) &&
           (shape.depth == 1 || shape.depth == 4);
}

static bool is_layout(Layout layout)
{
    return is_shape(layout.shape) && (layout.planes == 1 || layout.planes == layout.shape.channels);
}

static FlImage view_of(Layout layout, const uint8_t *planes)
{
    Shape shape = layout.shape;
    FlImage image = {.stride = (ptrdiff_t)shape.width * shape.depth,
                     .width = (int)shape.width,
                     .height = (int)shape.height,
                     .channels = (int)shape.channels,
                     .depth = (int)shape.depth};
    for (uint32_t c = 0; c < shape.channels; c++)
        image.plane[c] = (uint8_t *)planes + c % layout.planes * plane_size(shape);
    return image;
}

bool fl_cached_sample_parse(const uint8_t *value, size_t size, FlCachedSample *cached)
{
    Header header;
    if (size < sizeof header)
        return false;
    memcpy(&header, value, sizeof header);
    bool has_mask = memcmp(&header.mask, &(Layout){0}, sizeof(Layout)) != 0;
    if (header.version != FL_CACHED_SAMPLE_VERSION || header.zero || !is_shape(header.source) ||
        !is_layout(header.image) || (has_mask && !is_layout(header.mask)) ||
        size != sizeof header + size_of(header.image) + size_of(header.mask))
        return false;
    Shape source = header.source;
    const uint8_t *planes = value + sizeof header;
    *cached = (FlCachedSample){
        .source = {(int)source.width, (int)source.height, (int)source.channels,
                   source.depth == 1 ? FL_UINT8 : FL_FLOAT32},
        .image = view_of(header.image, planes),
        .mask = view_of(header.mask, planes + size_of(header.image)),
    };
    return true;
}
