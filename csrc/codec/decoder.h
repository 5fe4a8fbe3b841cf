/* Decodes encoded bytes to the pixels that Pillow gives, for a region of the image.
 *
 * No codec reports errors. Whatever is damaged, unusual or unknown is declined and goes to
 * Pillow, whose pixels or exception are then the result by definition. */
#ifndef FL_CODEC_DECODER_H
#define FL_CODEC_DECODER_H

#include "base/image.h"
#include "base/status.h"
#include "codec/bytes.h"
#include "io/store.h"

typedef enum FlColorMode {
    FL_MODE_RGB,    /* It gives convert("RGB"). */
    FL_MODE_GRAY,   /* It gives convert("L"). */
    FL_MODE_LABELS, /* It gives the stored values of a grey or palette file. */
} FlColorMode;

typedef struct FlDecodeOptions {
    FlColorMode mode;
    /* If it is set, the image is turned upright, as by ImageOps.exif_transpose. */
    bool exif;
    /* If it is set, 16-bit grey is scaled to 8 bits. Otherwise it is declined, unless as labels. */
    bool scales_16_bit;
    int64_t max_pixels;  /* A larger image is declined once its header is read. */
    FlStore *jpeg_index; /* It is borrowed. With NULL, no index is looked for or kept. */
    /* It is all zeros, or what fl_decoder_recall gave for this very file, to spare hashing it. */
    FlHash index_key;
    /* It may be NULL. A read may leave a JPEG's index in an empty memo, and in its arena. A copy of
     * that spares later reads of this very file the store, or another scan. */
    FlBytes *memo;
} FlDecodeOptions;

typedef struct FlImageInfo {
    int width, height; /* These are upright, if the options ask for that. */
    bool can_shrink;   /* It is a JPEG, which can be scaled in the DCT domain. */
    bool is_skimmed;   /* Reading a small region costs far less than reading all. */
    bool is_array;     /* It is a .npy file, which Pillow does not open. */
    int depth;         /* It is as in FlImage: 4 for labels of more than 8 bits, and else 1. */
} FlImageInfo;

/* Says which decoder made the pixels. */
typedef enum FlDecodePath {
    FL_PATH_JPEG_INDEXED,     /* Our decoder read it from an index. */
    FL_PATH_JPEG_FIRST_VISIT, /* Our decoder read it and built the index. */
    FL_PATH_JPEG,             /* Our decoder read it and kept no index. */
    FL_PATH_LIBJPEG,
    FL_PATH_PNG_INDEXED,
    FL_PATH_PNG_FIRST_VISIT,
    FL_PATH_PNG, /* It has no use for an index. */
    FL_PATH_WEBP,
    FL_PATH_NPY,
    FL_DECODE_PATHS,
} FlDecodePath;

/* A decoder holds one thread's codec state, which is reused from image to image. */
typedef struct FlDecoder FlDecoder;

/* Returns NULL when out of memory. Freeing NULL does nothing. */
FlDecoder *fl_decoder_new(void);
void fl_decoder_free(FlDecoder *decoder);

/* Recognises the format by content and reads the header. `data` has FL_SLACK readable bytes on
 * each side. It and what `options` points to are borrowed until the read is over.
 * An image may be probed and never read. */
FlStatus fl_decoder_probe(FlDecoder *decoder, const uint8_t *data, size_t size,
                          const FlDecodeOptions *options, FlImageInfo *info);

/* Is for a caller that will choose its region later. Returns whether the image just probed can be
 * skimmed, thanks to an index from an earlier visit. If not, even a read of it all builds that.
 * It may set `index_key`. */
bool fl_decoder_recall(FlDecoder *decoder, FlArena *arena, FlHash *index_key);

/* Decodes a non-empty region of the image just probed, at most once. Damage that makes Pillow
 * fail is declined wherever in the file it lies. `shrink` is 1, or with can_shrink 2, 4 or 8:
 * the region then refers to an image whose sides are divided by it, rounding up. */
FlStatus fl_decoder_read(FlDecoder *decoder, FlRect region, int shrink, FlArena *arena,
                         FlImage *image, FlDecodePath *path);

/* Returns the formats that this build decodes, in lower case. The list ends with NULL. */
const char *const *fl_decoder_formats(void);

#endif
