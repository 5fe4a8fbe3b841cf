#include "engine/graph/origin.h"

#include <stdlib.h>

#include "engine/source.h"

/* Returns memory with FL_SLACK bytes on each side, or NULL. */
static uint8_t *take_memory(FlPool *pool, size_t size, FlBlock **block)
{
    *block = fl_pool_take(pool, size + 2 * FL_SLACK);
    return *block ? (uint8_t *)fl_block_data(*block) + FL_SLACK : NULL;
}

bool fl_keep(const FlTile *tile, FlRect rect, FlPool *pool, FlKept *kept)
{
    FlImage distinct = tile->image;
    if (fl_image_repeats_plane(&distinct))
        distinct.channels = 1;
    size_t size = fl_image_size(rect.width, rect.height, distinct.channels, distinct.depth);
    uint8_t *memory = take_memory(pool, size + sizeof(FlValueTable), &kept->block);
    if (!memory)
        return false;
    FlImage copy =
        fl_image_over(memory, rect.width, rect.height, distinct.channels, distinct.depth);
    fl_image_copy(&distinct, &copy);
    for (; copy.channels < tile->image.channels; copy.channels++)
        copy.plane[copy.channels] = copy.plane[0];
    kept->rect = rect;
    kept->tile = (FlTile){.image = copy, .mirrored = tile->mirrored};
    if (tile->levels)
        kept->tile.levels = memcpy(memory + size, tile->levels, sizeof *tile->levels);
    if (tile->values)
        kept->tile.values = memcpy(memory + size, tile->values, sizeof *tile->values);
    return true;
}

static FlSource source_of(const FlOrigin *origin, FlBytes *memo, FlScratch *scratch)
{
    FlSource source = {.field = &origin->field, origin->options, scratch->image_decoder};
    source.options.memo = memo;
    if (origin->field.kind == FL_FIELD_BYTES)
        source.file = (FlBytes){origin->field.bytes.data, origin->field.bytes.size};
    return source;
}

static bool keep_index(FlOrigin *origin, FlBytes memo)
{
    uint8_t *copy = memo.data ? calloc(memo.size + FL_SLACK, 1) : NULL;
    if (copy)
        origin->index = (FlBytes){memcpy(copy, memo.data, memo.size), memo.size};
    return copy || !memo.data;
}

/* Any read checks the whole file. Where that costs as much as reading all, the pixels are kept. */
static FlStatus check(FlOpened *opened, bool narrows_grey, FlPool *pool, FlScratch *scratch)
{
    FlStopwatch watch = {0};
    FlBytes memo = {0};
    FlSource source = source_of(&opened->origin, &memo, scratch);
    FlStatus status = fl_source_open(&source, &watch);
    if (status != FL_OK || source.info.is_array)
        return status == FL_OK ? FL_DECLINED : status;
    bool is_recalled =
        fl_decoder_recall(source.decoder, &scratch->arena, &opened->origin.options.index_key);
    bool is_skimmed = source.info.is_skimmed || is_recalled;
    /* A PNG is read in whole rows, from a restart point that may lie far above them. */
    opened->origin.least_read = is_recalled ? fl_rect_area(fl_whole(source.canvas)) / 4 : 0;
    FlRect region = is_skimmed ? (FlRect){0, 0, 1, 1} : fl_whole(source.canvas);
    FlTile tile = {0};
    status = fl_source_read(&source, region, 1, &scratch->arena, &watch, &tile.image);
    if (status != FL_OK)
        return status;
    opened->canvas = source.canvas;
    if (narrows_grey && fl_image_repeats_plane(&tile.image)) {
        opened->origin.options.mode = FL_MODE_GRAY;
        opened->canvas.channels = tile.image.channels = 1;
    }
    bool is_kept = is_skimmed ? keep_index(&opened->origin, memo)
                              : fl_keep(&tile, region, pool, &opened->kept);
    return is_kept ? FL_OK : FL_NO_MEMORY;
}

FlStatus fl_origin_open(FlBytes file, const FlDecodeOptions *options, bool narrows_grey,
                        FlPool *pool, FlOpened *opened)
{
    *opened = (FlOpened){0};
    FlOrigin *origin = &opened->origin;
    FlScratch *scratch = fl_scratch();
    uint8_t *copy = scratch ? take_memory(pool, file.size, &origin->file) : NULL;
    if (!copy)
        return FL_NO_MEMORY;
    origin->field =
        (FlField){FL_FIELD_BYTES, .bytes = {memcpy(copy, file.data, file.size), file.size, false}};
    origin->options = *options;
    if (options->jpeg_index)
        fl_store_retain(options->jpeg_index);
    FlStatus status = check(opened, narrows_grey, pool, scratch);
    if (status != FL_OK || opened->kept.block)
        fl_origin_release(origin);
    return status;
}

static FlStatus paint(const uint8_t *color, int channels, FlRect region, FlArena *arena,
                      FlImage *image)
{
    if (!fl_image_alloc(image, arena, region.width, region.height, channels, 1))
        return FL_NO_MEMORY;
    for (int c = 0; c < channels; c++)
        memset(image->plane[c], color[c], image->stride * image->height);
    return FL_OK;
}

FlStatus fl_origin_read(const FlOrigin *origin, FlCanvas canvas, FlRect region, FlScratch *scratch,
                        FlImage *image)
{
    if (origin->field.kind == FL_FIELD_ABSENT)
        return paint(origin->color, canvas.channels, region, &scratch->arena, image);
    FlStopwatch watch = {0};
    FlBytes memo = origin->index;
    FlSource source = source_of(origin, memo.data ? &memo : NULL, scratch);
    FlStatus status = fl_source_open(&source, &watch);
    if (status != FL_OK)
        return status;
    return fl_source_read(&source, region, 1, &scratch->arena, &watch, image);
}

void fl_origin_release(FlOrigin *origin)
{
    FlOrigin old = *origin;
    *origin = (FlOrigin){0};
    fl_block_release(old.file);
    free((void *)old.index.data);
    fl_store_release(old.options.jpeg_index);
    if (old.owner)
        old.release_owner(old.owner);
}
