/* Keeps a folder within its cap, and its disk from filling up. Processes share the cap without
 * talking: each looks at the folder, takes a small part of what is left, and soon looks again. */
#ifndef FL_IO_STORE_SPACE_H
#define FL_IO_STORE_SPACE_H

#include "io/store/segment.h"

/* How many bytes the caller may write before it asks again: at least `needed`, or else zero.
 * Evicts segments if that helps, and takes them off the list, which it reorders. Those used since
 * `keeps_since` stay, unless that is zero. */
uint64_t fl_store_find_space(const char *folder, uint64_t cap, time_t keeps_since,
                             FlSegmentList *list, uint64_t needed);

#endif
