/* Keeps samples as they are after their program's head, in memory or in a store on disk. A full
 * cache takes no more: every epoch visits every sample, so evicting would swap one useful value for
 * another. All functions are thread-safe, and keep working in a forked child. */
#ifndef FL_ENGINE_CACHE_CACHE_H
#define FL_ENGINE_CACHE_CACHE_H

#include "base/hash.h"
#include "engine/cache/value.h"

typedef struct FlCache FlCache;

/* Opens a cache in the folder, or in memory if `folder` is NULL. Returns NULL when out of
 * memory. */
FlCache *fl_cache_open(const char *folder, uint64_t budget);
void fl_cache_free(FlCache *cache);

bool fl_cache_is_on_disk(const FlCache *cache);
size_t fl_cache_memory_used(const FlCache *cache);

/* Returns whether the key was found. The pixels then lie in the cache's own memory or in the
 * arena. */
bool fl_cache_get(FlCache *cache, FlHash key, FlArena *arena, FlCachedSample *cached);

/* Returns whether a value of this size would fit, and so is worth computing. */
bool fl_cache_has_room(FlCache *cache, uint64_t size);
/* This may fail silently, which only makes a later look-up miss. */
void fl_cache_put(FlCache *cache, FlHash key, const FlCachedSample *cached, FlArena *arena);

#endif
