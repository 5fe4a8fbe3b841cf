/* Defines what an image format provides. A new one is a file that defines an FlCodec, and a line in
 * decoder.c. Colour modes, orientation and the pixel limit are the decoder's business. */
#ifndef FL_CODEC_CODEC_H
#define FL_CODEC_CODEC_H

#include "codec/bytes.h"
#include "codec/decoder.h"

typedef struct FlHeader {
    int width, height; /* These are as stored, before any rotation. */
    bool can_shrink;
    bool is_skimmed, is_array; /* These are as in FlImageInfo. */
    bool has_labels;           /* Pillow opens the file as "L" or "P", or as 16-bit grey. */
    bool has_wide_labels;      /* They have 16 bits, and are read as int32. */
    FlBytes exif, xmp; /* Pillow would look for the orientation in these. They may be empty. */
} FlHeader;

typedef struct FlReadRequest {
    FlBytes file;
    const FlDecodeOptions *options;
    FlRect region; /* It refers to the stored image, after shrinking. */
    int shrink;
} FlReadRequest;

/* `state` is one thread's: `state_size` bytes that start as zeros and never move. */
typedef struct FlCodec {
    size_t state_size;
    /* Returns false for another format's file, and for one that is declined. `header` starts as
     * zeros. */
    bool (*probe)(void *state, FlBytes file, const FlDecodeOptions *options, FlHeader *header);
    /* Gives an image that may be overwritten: one channel for grey or labels, else RGB. */
    FlStatus (*read)(void *state, const FlReadRequest *request, FlArena *arena, FlImage *image,
                     FlDecodePath *path);
    void (*release)(void *state); /* It may be NULL. */
    /* Does the work of fl_decoder_recall. It may be NULL. */
    bool (*recall)(void *state, FlBytes file, const FlDecodeOptions *options, FlArena *arena,
                   FlHash *index_key);
} FlCodec;

extern const FlCodec fl_jpeg_codec, fl_png_codec, fl_webp_codec, fl_npy_codec;

#endif
