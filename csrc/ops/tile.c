#include "ops/tile.h"

#include <string.h>

FlTile fl_tile_view(const FlTile *tile, FlRect rect)
{
    FlTile view = *tile;
    if (tile->mirrored)
        rect.x = tile->image.width - rect.x - rect.width;
    view.image = fl_image_view(&tile->image, rect);
    return view;
}

FlTile fl_tile_part(const FlTile *tile, FlRect held, FlRect rect)
{
    rect.x -= held.x;
    rect.y -= held.y;
    return fl_tile_view(tile, rect);
}

bool fl_tile_renew(FlTile *tile, int channels, int depth, FlArena *arena)
{
    return fl_image_alloc(&tile->image, arena, tile->image.width, tile->image.height, channels,
                          depth);
}

/* Keeps the channels, and hands back the pixels that it had. */
static bool renew(FlTile *tile, int depth, FlArena *arena, FlImage *old)
{
    *old = tile->image;
    return fl_tile_renew(tile, old->channels, depth, arena);
}

FlStatus fl_tile_settle(FlTile *tile, unsigned deferred, FlArena *arena)
{
    FlImage old;
    if (tile->mirrored && !(deferred & FL_PENDING_MIRROR)) {
        if (!renew(tile, tile->image.depth, arena, &old))
            return FL_NO_MEMORY;
        fl_mirror(&old, &tile->image);
        tile->mirrored = false;
    }
    if (tile->levels && !(deferred & FL_PENDING_LEVELS)) {
        if (!renew(tile, 1, arena, &old))
            return FL_NO_MEMORY;
        fl_look_up_levels(&old, tile->levels, &tile->image);
        tile->levels = NULL;
    }
    if (tile->values && !(deferred & FL_PENDING_VALUES)) {
        if (!renew(tile, sizeof(float), arena, &old))
            return FL_NO_MEMORY;
        fl_look_up_values(&old, tile->values, &tile->image);
        tile->values = NULL;
    }
    return FL_OK;
}

FlStatus fl_tile_make_writable(FlTile *tile, FlArena *arena)
{
    if (tile->levels || tile->values)
        return fl_tile_settle(tile, FL_PENDING_MIRROR, arena);
    FlImage old;
    if (!renew(tile, tile->image.depth, arena, &old))
        return FL_NO_MEMORY;
    fl_image_copy(&old, &tile->image);
    return FL_OK;
}

FlStatus fl_tile_map_levels(FlTile *tile, const FlLevelTable *table, FlArena *arena)
{
    FlLevelTable *composed = fl_arena_alloc(arena, sizeof *composed);
    if (!composed)
        return FL_NO_MEMORY;
    *composed = *table;
    for (int c = 0; tile->levels && c < tile->image.channels; c++)
        for (int i = 0; i < 256; i++)
            composed->level[c][i] = table->level[c][tile->levels->level[c][i]];
    tile->levels = composed;
    return FL_OK;
}

static FlStatus map_table(FlTile *tile, FlValueMap *map, const void *context, FlArena *arena)
{
    FlValueTable *table = fl_arena_alloc(arena, sizeof *table);
    if (!table)
        return FL_NO_MEMORY;
    for (int c = 0; c < tile->image.channels; c++) {
        float *values = table->value[c];
        if (tile->values)
            memcpy(values, tile->values->value[c], sizeof table->value[c]);
        else if (tile->levels)
            for (int i = 0; i < 256; i++)
                values[i] = tile->levels->level[c][i];
        else
            for (int i = 0; i < 256; i++)
                values[i] = (float)i;
        map(context, c, values, 256);
    }
    tile->levels = NULL;
    tile->values = table;
    return FL_OK;
}

FlStatus fl_tile_map_values(FlTile *tile, FlValueMap *map, const void *context, FlArena *arena)
{
    if (tile->image.depth == 1)
        return map_table(tile, map, context, arena);
    FlImage old;
    if (!renew(tile, sizeof(float), arena, &old))
        return FL_NO_MEMORY;
    for (int c = 0; c < old.channels; c++) {
        for (int y = 0; y < old.height; y++) {
            void *row = fl_image_row(&tile->image, c, y);
            memcpy(row, fl_image_row(&old, c, y), old.width * sizeof(float));
            map(context, c, row, old.width);
        }
    }
    return FL_OK;
}

FlStatus fl_tile_emit(FlTile tile, FlEmitTarget target, FlArena *arena)
{
    FlStatus status = fl_tile_settle(&tile, FL_PENDING_MIRROR | FL_PENDING_VALUES, arena);
    if (status == FL_OK)
        fl_emit(&tile.image, tile.values, tile.mirrored, target);
    return status;
}
