/* Fetching is the part of a sample that waits for storage. It computes next to nothing, so it may
 * run ahead, on any thread and into any arena. */
#ifndef FL_ENGINE_FETCH_H
#define FL_ENGINE_FETCH_H

#include "engine/source.h"

/* Points into the arena that it was fetched into, or into the recipe's cache. */
typedef struct FlFetched {
    FlStatus status;
    FlHash cache_key; /* It is all zeros if the sample is not to be cached. */
    bool is_hit;
    FlCachedSample cached; /* It is set after a hit. */
    FlBytes image, mask;   /* After a miss, these are the bytes of the encoded fields. */
} FlFetched;

/* Returns whether fetching this record may have to wait for storage. */
bool fl_record_waits(const FlRecord *record);

/* A failure is stored in `fetched`. It becomes the sample's status when the sample is computed. */
void fl_fetch(const FlRecord *record, FlArena *arena, FlStopwatch *watch, FlFetched *fetched);

#endif
