#include "engine/source.h"

#include <string.h>

#include "base/cpu.h"
#include "base/planar.h"
#include "io/file.h"

/* A larger file is unlikely to be an image. Pillow finds out from its first bytes. */
enum { MAX_FILE_SIZE = 256 << 20 };

static FlStatus load(const FlField *field, FlArena *arena, const uint8_t **data, size_t *size)
{
    if (field->kind == FL_FIELD_FILE)
        return fl_read_file(field->path, MAX_FILE_SIZE, arena, data, size);
    if (field->kind == FL_FIELD_RANGE)
        return fl_read_range(&field->range, MAX_FILE_SIZE, arena, data, size);
    /* The bytes are copied to give them the slack that codecs need. */
    *size = field->bytes.size;
    uint8_t *copy = fl_arena_alloc(arena, *size);
    if (!copy)
        return FL_NO_MEMORY;
    *data = memcpy(copy, field->bytes.data, *size);
    return FL_OK;
}

FlStatus fl_field_load(const FlField *field, FlArena *arena, FlStopwatch *watch, FlBytes *file)
{
    if (!fl_field_is_encoded(field))
        return FL_OK;
    FlStatus status = load(field, arena, &file->data, &file->size);
    fl_stopwatch_end_stage(watch, FL_STAGE_READ);
    if (status == FL_OK)
        watch->counters.bytes_read += (int64_t)file->size;
    return status;
}

void fl_field_prefetch(const FlField *field)
{
    enum { MAX_BYTES = 8192 };
    if (field->kind != FL_FIELD_PIXELS)
        return;
    const FlPixels *pixels = &field->pixels;
    ptrdiff_t last = (pixels->height - 1) * pixels->row_stride +
                     (pixels->width - 1) * pixels->pixel_stride +
                     (pixels->channels - 1) * pixels->channel_stride;
    if (last < MAX_BYTES)
        for (ptrdiff_t at = 0; at <= last; at += FL_CACHE_LINE)
            __builtin_prefetch(pixels->data + at, 0, 2);
}

FlCanvas fl_pixels_canvas(const FlPixels *pixels)
{
    return (FlCanvas){pixels->width, pixels->height, pixels->channels,
                      pixels->depth == 1 ? FL_UINT8 : FL_FLOAT32};
}

FlStatus fl_source_open(FlSource *source, FlStopwatch *watch)
{
    if (source->field->kind == FL_FIELD_PIXELS) {
        source->canvas = fl_pixels_canvas(&source->field->pixels);
        return FL_OK;
    }
    FlImageInfo info = {0};
    FlStatus status = fl_decoder_probe(source->decoder, source->file.data, source->file.size,
                                       &source->options, &info);
    fl_stopwatch_end_stage(watch, FL_STAGE_DECODE);
    source->canvas =
        (FlCanvas){info.width, info.height, source->options.mode == FL_MODE_RGB ? 3 : 1,
                   info.depth == 4 ? FL_FLOAT32 : FL_UINT8};
    source->info = info;
    return status;
}

static void copy_row(const FlPixels *pixels, const uint8_t *from, const FlImage *image, int y)
{
    ptrdiff_t step = pixels->pixel_stride;
    if (image->depth == 1 && image->channels == 3 && pixels->channel_stride == 1 && step == 3) {
        fl_split_row(image, y, from, 3);
        return;
    }
    if (image->depth == 1 && image->channels == 3 && pixels->channel_stride == 1 && step == 4) {
        /* The last pixel may lack its fourth byte. */
        FlImage most = *image;
        most.width--;
        fl_split_row(&most, y, from, 4);
        for (int c = 0; c < 3; c++)
            fl_image_row(image, c, y)[most.width] = from[4 * most.width + c];
        return;
    }
    for (int c = 0; c < image->channels; c++) {
        const uint8_t *values = from + c * pixels->channel_stride;
        uint8_t *to = fl_image_row(image, c, y);
        if (step == image->depth)
            memcpy(to, values, (size_t)image->width * image->depth);
        else if (image->depth == 1)
            for (int x = 0; x < image->width; x++)
                to[x] = values[x * step];
        else
            for (int x = 0; x < image->width; x++)
                memcpy(to + (size_t)x * 4, values + x * step, 4);
    }
}

bool fl_pixels_copy(const FlPixels *pixels, FlRect region, FlArena *arena, FlImage *image)
{
    if (!fl_image_alloc(image, arena, region.width, region.height, pixels->channels, pixels->depth))
        return false;
    const uint8_t *corner =
        pixels->data + region.y * pixels->row_stride + region.x * pixels->pixel_stride;
    for (int y = 0; y < region.height; y++)
        copy_row(pixels, corner + y * pixels->row_stride, image, y);
    return true;
}

FlStatus fl_source_read(const FlSource *source, FlRect region, int shrink, FlArena *arena,
                        FlStopwatch *watch, FlImage *image)
{
    if (source->field->kind == FL_FIELD_PIXELS)
        return fl_pixels_copy(&source->field->pixels, region, arena, image) ? FL_OK : FL_NO_MEMORY;
    FlDecodePath path;
    FlStatus status = fl_decoder_read(source->decoder, region, shrink, arena, image, &path);
    fl_stopwatch_end_stage(watch, FL_STAGE_DECODE);
    if (status == FL_OK)
        watch->counters.decoded[path]++;
    return status;
}
