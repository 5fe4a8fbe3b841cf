/* Connects the cache to a trace. A program's head is its steps before the first random one. The
 * whole program is drawn on a hit too, so boxes, errors and random draws are the same as without a
 * cache. Only the pixels of the head come from the cache. */
#ifndef FL_ENGINE_CACHE_SPLICE_H
#define FL_ENGINE_CACHE_SPLICE_H

#include "engine/cache/cache.h"

/* Maps the trace's regions, and replaces its head with views of the cached pixels. Returns false if
 * their shape shows that another program made them. */
bool fl_splice_cached_sample(FlTrace *trace, const FlCachedSample *cached);

/* If the cache has room, this makes the trace compute all of the head's result, and returns true.
 * Call it before the regions are mapped. */
bool fl_splice_request_head(FlTrace *trace, FlCache *cache, int mask_depth);
/* Puts the head's result into the cache, once the trace has run. */
void fl_splice_store_head(FlTrace *trace, FlCache *cache, FlHash key, FlArena *arena);

#endif
