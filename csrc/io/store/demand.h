/* Follows whether a store's values are asked for again often enough to pay for their keys.
 *
 * Any thread may call at any time. A race only loses a count. */
#ifndef FL_IO_STORE_DEMAND_H
#define FL_IO_STORE_DEMAND_H

#include <stdatomic.h>
#include <time.h>

#include "base/hash.h"

enum { FL_DEMAND_REMEMBERED = 1 << 14 };

/* All zeros is the state at the start, in which the store counts as useful. */
typedef struct FlDemand {
    atomic_int debt;              /* Misses raise it, and hits lower it. */
    _Atomic time_t useless_since; /* It is 0 while the store is useful. */
    atomic_bool is_full;          /* The latest value was dropped. */
    /* These are parts of keys that missed while the store rested, by another part. */
    _Atomic uint32_t missed[FL_DEMAND_REMEMBERED];
} FlDemand;

/* Returns to the state at the start. */
void fl_demand_reset(FlDemand *demand);

void fl_demand_note_get(FlDemand *demand, FlHash key, bool is_hit);
void fl_demand_note_put(FlDemand *demand, bool is_kept);

/* A store that is both useless and full rests. It then wants only a few files, the same ones at
 * each visit, which show when that has changed. */
bool fl_demand_wants(const FlDemand *demand, const uint8_t *file, size_t size);

#endif
