/* Swaps an image's rows and columns. */
#ifndef FL_BASE_TRANSPOSE_H
#define FL_BASE_TRANSPOSE_H

#include "base/image.h"

/* Points `image`, of either depth, at a transposed copy. Returns false when out of memory. */
bool fl_transpose(FlImage *image, FlArena *arena);

#endif
