/* libjpeg-turbo as the maker of test files and the judge of the seeking decoder. */
#ifndef TESTS_SUPPORT_JPEG_REFERENCE_H
#define TESTS_SUPPORT_JPEG_REFERENCE_H

#include "base/image.h"
#include "codec/bytes.h"
#include "random.h"

typedef enum JpegContent {
    JPEG_SMOOTH,
    JPEG_TEXTURED,
    JPEG_NOISE,
    JPEG_EXTREMES, /* every value 0 or 255 */
    JPEG_FLAT,
    JPEG_CONTENTS,
} JpegContent;

typedef enum JpegScript {
    JPEG_SEQUENTIAL,
    JPEG_LIBJPEG_SCRIPT,
    JPEG_MOZJPEG_SCRIPT,
    JPEG_JPEGLI_SCRIPT,
    JPEG_PHOTOSHOP_SCRIPT,
    JPEG_RANDOM_SCRIPT,
    JPEG_SCRIPTS,
} JpegScript;

typedef struct JpegRecipe {
    int width, height;
    int components;
    int luma_columns, luma_rows;
    int quality;
    int restart_interval;
    JpegContent content;
    bool optimised;
    bool wide_quantisers; /* may exceed 255 */
    bool mixed_tables;    /* Cr shares the Huffman tables of luma */
    bool random_tables;   /* unless optimised: codes of any lengths, with gaps */
    int restart_rows;     /* gives each scan an interval of its own */
    JpegScript script;
    /* If set, the first block of luma holds these in natural order, and the rest are empty. */
    const int16_t *coefficients;
} JpegRecipe;

/* Of a kind that the seeking decoder must accept. */
JpegRecipe random_jpeg_recipe(Random *random, int max_side);
JpegRecipe random_progressive_recipe(Random *random, int max_side);

/* The file has exactly the slack that decoders are promised. */
FlBytes make_jpeg(const JpegRecipe *recipe, Random *random, FlArena *arena);

typedef struct JpegPixels {
    uint8_t *values; /* interleaved */
    int width, height, channels;
} JpegPixels;

/* False after any error or warning. With a region, decodes just the rows and MCUs around that. */
bool reference_decode(FlBytes file, int shrink, const FlRect *region, FlArena *arena,
                      JpegPixels *pixels);

/* Calls `visit` with each file under `folder` that starts like a JPEG, and returns their count. */
int visit_jpeg_files(const char *folder, FlArena *arena,
                     void (*visit)(const char *path, FlBytes file, void *context), void *context);

#endif
