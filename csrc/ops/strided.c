#include "ops/strided.h"

#include "base/cpu.h"

/* The stride of an axis of one element means nothing. */
static bool steps_by(ptrdiff_t stride, int count, ptrdiff_t expected)
{
    return count == 1 || stride == expected;
}

static bool has_dense_rows(const FlStrided *target, const FlImage *image, bool interleaved)
{
    ptrdiff_t size = target->size;
    if (!interleaved)
        return steps_by(target->pixel_stride, image->width, size);
    return image->channels == 3 && target->channel_stride == size &&
           steps_by(target->pixel_stride, image->width, 3 * size);
}

static bool is_dense(const FlStrided *target, const FlImage *image, bool interleaved)
{
    ptrdiff_t row = (ptrdiff_t)target->size * image->width * (interleaved ? 3 : 1);
    return has_dense_rows(target, image, interleaved) &&
           steps_by(target->row_stride, image->height, row) &&
           (interleaved || steps_by(target->channel_stride, image->channels, row * image->height));
}

static FL_ALWAYS_INLINE void widen_row(const uint8_t *restrict levels, int width,
                                       uint8_t *restrict to, ptrdiff_t stride, int size)
{
    for (int x = 0; x < width; x++) {
        if (size == 8)
            *(int64_t *)(to + x * stride) = levels[x];
        else
            *(int32_t *)(to + x * stride) = levels[x];
    }
}

static void write_integers(const FlImage *image, const FlStrided *target)
{
    for (int c = 0; c < image->channels; c++) {
        for (int y = 0; y < image->height; y++) {
            const uint8_t *levels = fl_image_row(image, c, y);
            uint8_t *to = target->data + c * target->channel_stride + y * target->row_stride;
            /* Constants let the compiler vectorise the usual case. */
            if (target->size == 8 && target->pixel_stride == 8)
                widen_row(levels, image->width, to, 8, 8);
            else
                widen_row(levels, image->width, to, target->pixel_stride, target->size);
        }
    }
}

static void write_padded(const FlImage *image, const FlStrided *target)
{
    int width = image->width;
    for (int y = 0; y < image->height; y++) {
        const uint8_t *red = fl_image_row(image, 0, y), *green = fl_image_row(image, 1, y);
        const uint8_t *blue = fl_image_row(image, 2, y);
        uint8_t *restrict to = target->data + y * target->row_stride;
        for (size_t x = 0; x < (size_t)width; x++) {
            to[4 * x] = red[x];
            to[4 * x + 1] = green[x];
            to[4 * x + 2] = blue[x];
            to[4 * x + 3] = 255;
        }
    }
}

static bool has_dense_planes(const FlStrided *target, const FlImage *image)
{
    return has_dense_rows(target, image, false) &&
           steps_by(target->row_stride, image->height, (ptrdiff_t)target->size * image->width);
}

/* The planes lie apart, as those of a frame do in a clip of shape (channels, time, y, x). */
static FlStatus write_planes(FlTile tile, const FlStrided *target, FlArena *arena)
{
    FlStatus status = fl_tile_settle(&tile, FL_PENDING_MIRROR | FL_PENDING_VALUES, arena);
    for (int c = 0; status == FL_OK && c < tile.image.channels; c++) {
        FlImage plane = tile.image;
        plane.plane[0] = plane.plane[c];
        plane.channels = 1;
        FlValueTable values;
        if (tile.values)
            memcpy(values.value[0], tile.values->value[c], sizeof values.value[0]);
        FlEmitTarget dense = {target->data + c * target->channel_stride, target->dtype, false,
                              target->is_read_next};
        fl_emit(&plane, tile.values ? &values : NULL, tile.mirrored, dense);
    }
    return status;
}

/* Goes through a dense copy, in the layout that lets whole rows move if there is one. */
static FlStatus write_scattered(FlTile tile, const FlStrided *target, FlArena *arena)
{
    const FlImage *image = &tile.image;
    bool interleaved = has_dense_rows(target, image, true);
    bool by_rows = interleaved || has_dense_rows(target, image, false);
    int planes = interleaved ? 1 : image->channels;
    size_t size = target->size, row = size * image->width * (interleaved ? 3 : 1);
    uint8_t *dense = fl_arena_alloc(arena, row * image->height * planes);
    if (!dense ||
        fl_tile_emit(tile, (FlEmitTarget){dense, target->dtype, interleaved, true}, arena) != FL_OK)
        return FL_NO_MEMORY;
    for (int c = 0; c < planes; c++) {
        for (int y = 0; y < image->height; y++, dense += row) {
            uint8_t *to = target->data + c * target->channel_stride + y * target->row_stride;
            if (by_rows)
                memcpy(to, dense, row);
            for (int x = 0; !by_rows && x < image->width; x++)
                memcpy(to + x * target->pixel_stride, dense + x * size, size);
        }
    }
    return FL_OK;
}

FlStatus fl_tile_write(FlTile tile, const FlStrided *target, FlArena *arena)
{
    if (target->has_padding || (target->dtype == FL_UINT8 && target->size > 1)) {
        if (fl_tile_settle(&tile, 0, arena) != FL_OK)
            return FL_NO_MEMORY;
        (target->has_padding ? write_padded : write_integers)(&tile.image, target);
        return FL_OK;
    }
    bool interleaved = is_dense(target, &tile.image, true);
    if (!interleaved && !is_dense(target, &tile.image, false))
        return has_dense_planes(target, &tile.image) ? write_planes(tile, target, arena)
                                                     : write_scattered(tile, target, arena);
    FlEmitTarget dense = {target->data, target->dtype, interleaved, target->is_read_next};
    return fl_tile_emit(tile, dense, arena);
}
