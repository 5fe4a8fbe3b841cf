/* What must hold for the PNG decoder on any bytes at all. */
#ifndef TESTS_SUPPORT_PNG_CHECK_H
#define TESTS_SUPPORT_PNG_CHECK_H

#include "support/png_reference.h"

/* Returns whether our inflater accepts deflate blocks that are followed by the checksum of whatever
 * it makes of them. If so, zlib must accept them too, and give the same bytes. */
bool check_deflate(FlBytes blocks);

/* Returns whether the decoder accepts the file, having checked that its verdict is the same for
 * `regions` random regions, with an index and without, and that the pixels are libpng's. */
bool check_png(FlBytes file, Random *random, int regions);

/* Decodes a region, with a store that may be NULL. The image lives until the next call here. */
FlStatus decode_png(FlBytes file, FlColorMode mode, FlStore *store, FlRect region, FlImage *image,
                    FlDecodePath *path);

/* Copies a file's index into a new store in memory. `damage` is given each value, and returns its
 * new size, or 0 to leave it out. Value 0 is the list, and the states follow in order. */
FlStore *copy_png_index(FlBytes file, FlStore *store,
                        size_t (*damage)(uint8_t *value, size_t size, int number));

FlRect random_rect(Random *random, int width, int height);

/* Makes the checksum of every whole chunk right. */
void repair_png_checksums(uint8_t *file, size_t size);

#endif
