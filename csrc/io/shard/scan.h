/* Makes the index of a shard from its headers, without reading its large values. */
#ifndef FL_IO_SHARD_SCAN_H
#define FL_IO_SHARD_SCAN_H

#include <stdatomic.h>

#include "io/shard/index.h"
#include "io/shard/names.h"
#include "io/shard/tar.h"

/* The scans of a dataset share this with the thread that waits for them. */
typedef struct FlScanControl {
    atomic_bool cancelled;
    _Atomic uint64_t bytes; /* The scans have passed this many. */
} FlScanControl;

/* Says what keeps the rest of a shard from being read. */
typedef struct FlDamage {
    const char *problem; /* It is NULL if there is no damage. */
    uint64_t offset;
    FlTarName member; /* It is empty unless known. */
} FlDamage;

/* A scan starts as all zeros. */
typedef struct FlScan {
    FlIndexWriter index;
    FlNames fields;
    FlDamage damage;
    uint64_t symbolic_links; /* These are named like fields, and were skipped. */
} FlScan;

/* Returns 0, also for a damaged shard, or an errno such as ECANCELED. Either way the scan must be
 * freed. */
typedef int FlScanner(FlInput *input, FlScanControl *control, FlScan *scan);
FlScanner fl_scan_tar, fl_scan_tfrecord;

void fl_scan_free(FlScan *scan);

/* Counts bytes as passed. Returns false if the scan is to stop. */
bool fl_scan_advance(FlScanControl *control, uint64_t bytes);

/* Notes how parsing ended at the offset. */
void fl_damage_note(FlDamage *damage, const FlInput *input, FlParse result, uint64_t offset);

/* Returns the item for bytes of the input, which may borrow from it. */
FlItem fl_item_of_bytes(FlInput *input, FlExtent span);

#endif
