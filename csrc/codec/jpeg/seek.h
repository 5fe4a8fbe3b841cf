/* The seeking JPEG decoder decodes only a region's blocks, many rows side by side, from an index
 * that it builds on the first visit. Its pixels equal libjpeg-turbo's accurate decode. */
#ifndef FL_CODEC_JPEG_SEEK_H
#define FL_CODEC_JPEG_SEEK_H

#include "base/image.h"
#include "base/status.h"
#include "codec/bytes.h"
#include "io/store.h"

/* A seeker holds one thread's state, which is reused from image to image. */
typedef struct FlJpegSeeker FlJpegSeeker;

FlJpegSeeker *fl_jpeg_seeker_new(void);
void fl_jpeg_seeker_free(FlJpegSeeker *seeker);

/* Parses the header. Accepts only plain files, which libjpeg-turbo reads without complaint; what
 * Pillow refuses in the metadata is for the caller to find. `data` has FL_SLACK readable bytes on
 * each side, and outlives the read. */
FlStatus fl_jpeg_seeker_probe(FlJpegSeeker *seeker, const uint8_t *data, size_t size, int *width,
                              int *height);

/* Makes the read of the file just probed give the luma alone, as JCS_GRAYSCALE does. */
void fl_jpeg_seeker_drop_chroma(FlJpegSeeker *seeker);

/* Gives the read of the file just probed a memo, as in FlDecodeOptions. It may be NULL. */
void fl_jpeg_seeker_use_memo(FlJpegSeeker *seeker, FlBytes *memo);

/* Decodes a non-empty region of the file just probed: one channel if it is grey, else RGB.
 * Looks the index up in `store` by content, or builds it and puts it there; `*indexed` says
 * which. With a NULL store, every visit is a first one. Anything irregular, anywhere in the file,
 * is declined, but see progressive/read.h. `shrink` is libjpeg-turbo's scale_denom: 1, 2, 4 or 8.
 */
FlStatus fl_jpeg_seeker_read(FlJpegSeeker *seeker, FlStore *store, FlRect region, int shrink,
                             FlArena *arena, FlImage *image, bool *indexed);

#endif
