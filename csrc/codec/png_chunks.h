/* Checks a PNG's chunks by Pillow's rules, which are not libpng's. */
#ifndef FL_CODEC_PNG_CHUNKS_H
#define FL_CODEC_PNG_CHUNKS_H

#include "codec/codec.h"

#define FL_PNG_SIGNATURE "\x89PNG\r\n\x1A\n"
/* Pillow refuses a file in which a text or a colour profile inflates to more. */
#define FL_PNG_MAX_TEXT (1 << 20)
#define FL_PNG_MAX_SUSPECTS 8

typedef struct FlPngLayout {
    int bit_depth, color_type;
    FlBytes palette;
    /* These are the zlib streams that are long enough to exceed FL_PNG_MAX_TEXT. */
    FlBytes suspects[FL_PNG_MAX_SUSPECTS];
    int suspect_count;
} FlPngLayout;

/* Returns false unless the file is a whole, still image whose metadata Pillow accepts. Checksums
 * and the critical chunks are left to libpng. */
bool fl_png_read_chunks(FlBytes file, const FlDecodeOptions *options, FlHeader *header,
                        FlPngLayout *layout);

#endif
