/* Keeps a folder within its cap, and its disk from filling up. Processes share the cap without
 * coordination: each lists the folder, writes a small part of the free space, and soon lists it
 * again. */
#ifndef FL_IO_STORE_SPACE_H
#define FL_IO_STORE_SPACE_H

#include "io/store/segment.h"

/* Returns whether no process has used the segment for so long that it may be evicted. */
bool fl_store_is_idle(const FlSegmentInfo *segment);

/* Returns how many bytes the caller may write before it asks again: at least `needed`, or else
 * zero. It evicts segments if that helps, and takes them off the list, which it sorts, newest
 * first. If `keeps_since` is not zero, segments that were used since then are never evicted. */
uint64_t fl_store_find_space(const char *folder, uint64_t cap, time_t keeps_since,
                             FlSegmentList *list, uint64_t needed);

#endif
