/* Defines how a cache keeps a sample, in memory or on disk.
 *
 * Version 1 is a header of sixteen little-endian 32-bit words, the image, and the mask if any:
 *
 *     0         the version
 *     1 to 4    the source's width, height, channels and bytes a value
 *     5 to 9    the image's width, height, channels, bytes a value and planes
 *     10 to 14  the mask's, or zeros
 *     15        zero
 *
 * Planes follow each other, each with its rows back to back and then zeros up to a multiple of
 * 64 bytes. One plane may stand for three equal ones. */
#ifndef FL_ENGINE_CACHE_VALUE_H
#define FL_ENGINE_CACHE_VALUE_H

#include "ops/trace.h"

enum { FL_CACHED_SAMPLE_VERSION = 1 };

typedef struct FlCachedSample {
    FlCanvas source;     /* The program is drawn for this canvas. */
    FlImage image, mask; /* These are the head's results. The mask is all zeros if there is none. */
} FlCachedSample;

/* Returns the size of the stored value, from the images' shapes alone. If an image has no planes
 * yet, all of its channels are counted, even though one plane may turn out to stand for three. */
uint64_t fl_cached_sample_size(const FlCachedSample *cached);
void fl_cached_sample_write(const FlCachedSample *cached, uint8_t *value);

/* Returns false unless the bytes are one whole value. The images are views of the value, so it must
 * be aligned to FL_SLACK, with as many readable bytes after it. */
bool fl_cached_sample_parse(const uint8_t *value, size_t size, FlCachedSample *cached);

#endif
