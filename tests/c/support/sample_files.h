/* Small image files for the decoders, made by the libraries' own encoders. */
#ifndef TESTS_SUPPORT_SAMPLE_FILES_H
#define TESTS_SUPPORT_SAMPLE_FILES_H

#include "codec/bytes.h"
#include "codec/decoder.h"

enum { SAMPLE_WIDTH = 75, SAMPLE_HEIGHT = 53 };

typedef struct SampleFile {
    const char *name;
    FlBytes bytes;
    FlDecodePath path; /* without a JPEG index */
    bool lossless;
} SampleFile;

/* Files that all show the same picture, made at the first call. The first is a plain JPEG. */
const SampleFile *sample_files(int *count);
uint8_t sample_pixel(int channel, int x, int y);

/* A copy with exactly the slack that decoders are promised. */
uint8_t *copy_with_slack(FlBytes bytes, FlArena *arena);

/* A copy of `jpeg` that starts with one more segment. */
FlBytes jpeg_with_segment(FlBytes jpeg, int marker, FlBytes body, FlArena *arena);

#endif
