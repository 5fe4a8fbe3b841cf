/* Converts other libraries' interleaved pixels to our planar images. */
#ifndef FL_BASE_PLANAR_H
#define FL_BASE_PLANAR_H

#include "base/image.h"

/* Copies `image->width` uint8 pixels of `pixel_size` bytes each (3, or 4 whose last is ignored)
 * into row `y` of a fresh three-channel image. Reads no byte beyond those pixels. */
void fl_split_row(const FlImage *image, int y, const uint8_t *pixels, int pixel_size);

#endif
