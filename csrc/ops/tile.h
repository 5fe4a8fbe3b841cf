/* A tile is pixels, with cheap work still to be done on them. Putting it off is how steps fuse:
 * tables compose, and the last pass mirrors and converts on its way into the batch. */
#ifndef FL_OPS_TILE_H
#define FL_OPS_TILE_H

#include "base/image.h"
#include "base/status.h"
#include "ops/kernels/emit.h"
#include "ops/kernels/rows.h"

typedef enum FlPending {
    FL_PENDING_MIRROR = 1,
    FL_PENDING_LEVELS = 2,
    FL_PENDING_VALUES = 4,
    FL_PENDING_TABLES = FL_PENDING_LEVELS | FL_PENDING_VALUES,
    FL_PENDING_ALL = FL_PENDING_MIRROR | FL_PENDING_TABLES,
} FlPending;

/* At most one table is set, and only on uint8 pixels. Tables are shared and never changed. */
typedef struct FlTile {
    FlImage image;
    bool mirrored;
    const FlLevelTable *levels; /* The pixels stand for these uint8 values. */
    const FlValueTable *values; /* The pixels stand for these floats. */
} FlTile;

/* `rect` counts from the tile's corner, as the tile looks once mirrored. */
FlTile fl_tile_view(const FlTile *tile, FlRect rect);
/* Does the same for a `rect` on the canvas, of which the tile has the `held` part. */
FlTile fl_tile_part(const FlTile *tile, FlRect held, FlRect rect);

/* Points the tile at fresh pixels of the same size, for a step to write its result to. The old ones
 * stay as they are. Returns false when out of memory. */
bool fl_tile_renew(FlTile *tile, int channels, int depth, FlArena *arena);

/* Does all pending work but `deferred`, a set of FlPending. */
FlStatus fl_tile_settle(FlTile *tile, unsigned deferred, FlArena *arena);

/* Gives the tile pixels of its own, with no table pending. */
FlStatus fl_tile_make_writable(FlTile *tile, FlArena *arena);

/* Sends each value of a uint8 tile through `table`, which is copied. */
FlStatus fl_tile_map_levels(FlTile *tile, const FlLevelTable *table, FlArena *arena);

/* Sends each value through `map`, which gives floats, with a channel's values at a time. */
typedef void FlValueMap(const void *context, int channel, float *values, int count);
FlStatus fl_tile_map_values(FlTile *tile, FlValueMap *map, const void *context, FlArena *arena);

FlStatus fl_tile_emit(FlTile tile, FlEmitTarget target, FlArena *arena);

#endif
