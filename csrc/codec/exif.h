/* Finds the orientation in an image's metadata, as Pillow finds it. */
#ifndef FL_CODEC_EXIF_H
#define FL_CODEC_EXIF_H

#include "codec/bytes.h"

/* Returns whether Pillow is sure to open a JPEG with this EXIF block, where it looks for the
 * resolution. */
bool fl_exif_is_readable(FlBytes exif);

/* Sets `*tag` from the EXIF block. Returns false when Pillow might fail, or find another value,
 * there or in the XMP packet. Either may be empty. */
bool fl_exif_orientation(FlBytes exif, FlBytes xmp, int *tag);

#endif
