/* The orientation in an image's metadata, as Pillow finds it. */
#ifndef FL_CODEC_EXIF_H
#define FL_CODEC_EXIF_H

#include "codec/bytes.h"

/* Whether Pillow is sure to open a JPEG with this EXIF block, where it looks for the resolution. */
bool fl_exif_is_readable(FlBytes exif);

/* Sets `*tag` from the EXIF block or else from the XMP packet; either may be empty. False when
 * Pillow might find another value, or fail. */
bool fl_exif_orientation(FlBytes exif, FlBytes xmp, int *tag);

#endif
