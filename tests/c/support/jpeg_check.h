/* What must hold for the seeking decoder on any bytes at all. */
#ifndef TESTS_SUPPORT_JPEG_CHECK_H
#define TESTS_SUPPORT_JPEG_CHECK_H

#include "codec/jpeg/seek.h"
#include "jpeg_reference.h"

/* The instruction levels that this processor has, each with its kinds of lanes. */
int jpeg_variant_count(void);
/* Returns its name. */
const char *use_jpeg_variant(int variant);
/* Progressive files have no lanes, so one variant of each level is enough for them. */
bool suits_progressive(int variant);

FlStore *new_memory_store(void);

/* A copy in which other bytes take the place of some. */
FlBytes splice_bytes(FlBytes file, size_t at, size_t removed, FlBytes inserted, FlArena *arena);

/* For a file that passes the probe: the size and key of the index that it would have if regular. */
size_t jpeg_index_size(FlBytes file, FlArena *arena, FlHash *key);

/* Returns whether the decoder accepts the file, having checked that
 * - every variant gives that verdict, on a first visit and on later ones, with a store and without,
 * - libjpeg-turbo reads an accepted file without a warning,
 * - the pixels agree, for `regions` random regions and shrinks in each variant,
 * - a damaged index does not crash it. */
bool check_jpeg(FlBytes file, Random *random, int regions);

#endif
