/* Checks a PNG's chunks by Pillow's rules, and joins those that hold the pixels. */
#ifndef FL_CODEC_PNG_CHUNKS_H
#define FL_CODEC_PNG_CHUNKS_H

#include "codec/codec.h"
#include "codec/png/layout.h"

/* Pillow refuses a file in which a text or a colour profile inflates to more. */
#define FL_PNG_MAX_TEXT (1 << 20)
#define FL_PNG_MAX_SUSPECTS 8

/* Lists the zlib streams that are long enough to exceed FL_PNG_MAX_TEXT. */
typedef struct FlPngSuspects {
    FlBytes streams[FL_PNG_MAX_SUSPECTS];
    int count;
} FlPngSuspects;

/* Returns false unless the file is a whole, still image whose metadata Pillow accepts. */
bool fl_png_read_chunks(FlBytes file, const FlDecodeOptions *options, FlHeader *header,
                        FlPngLayout *layout, FlPngSuspects *suspects);

/* Returns the bytes of the pixels' zlib stream from `start` to `end`, which lie within it. They are
 * copied into the arena unless one chunk holds them. The data is NULL when out of memory. */
FlBytes fl_png_stream(const FlPngLayout *layout, size_t start, size_t end, FlArena *arena);

#endif
