/* Where a cache meets a trace. The whole program is drawn on a hit too, so boxes, errors and random
 * draws know nothing of the cache; only the head's pixels come from elsewhere. */
#ifndef FL_ENGINE_CACHE_SPLICE_H
#define FL_ENGINE_CACHE_SPLICE_H

#include "engine/cache/cache.h"

/* Maps the trace's regions, and makes views of the kept pixels its sources. False, for a value
 * that another program must have made. */
bool fl_splice_cached_sample(FlTrace *trace, const FlCachedSample *cached);

/* Before the regions are mapped: if the cache has room, asks for all of the head's result. */
bool fl_splice_request_head(FlTrace *trace, FlCache *cache, int mask_depth);
/* Keeps that result, once the trace has run. */
void fl_splice_store_head(FlTrace *trace, FlCache *cache, FlHash key, FlArena *arena);

#endif
