/* Handles the eight ways in which a camera stores an image. */
#ifndef FL_CODEC_ORIENTATION_H
#define FL_CODEC_ORIENTATION_H

#include "base/image.h"

/* Says what makes the stored image upright: first the flips, and then the transposition. */
typedef struct FlOrientation {
    bool flip_x, flip_y, transposed;
} FlOrientation;

/* A value that EXIF does not define means upright. */
FlOrientation fl_orientation_of_tag(int tag);

/* Returns where a region of the upright image lies in the stored one, whose size is given. */
FlRect fl_stored_region(FlOrientation orientation, FlRect upright, int width, int height);

/* Takes a uint8 image, whose pixels it may overwrite. Returns false when out of memory. */
bool fl_turn_upright(FlOrientation orientation, FlImage *image, FlArena *arena);

#endif
