/* On the first visit to a file, one pass over all of it checks it and records the checkpoints. */
#ifndef FL_CODEC_JPEG_SCAN_H
#define FL_CODEC_JPEG_SCAN_H

#include "codec/jpeg/huffman.h"
#include "codec/jpeg/index.h"
#include "codec/jpeg/stream.h"

/* Writes the checkpoints into `value`. Declines the file unless every symbol and block is regular
 * and every restart interval ends in its last byte. The tables need their look-up. */
FlStatus fl_jpeg_scan(const FlJpegHeader *header, const FlJpegTables *tables,
                      const FlJpegStream *stream, const FlJpegIndex *shape, uint8_t *value,
                      FlArena *arena);

#endif
