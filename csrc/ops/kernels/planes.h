/* Splits interleaved pixels into planes. */
#ifndef FL_OPS_KERNELS_PLANES_H
#define FL_OPS_KERNELS_PLANES_H

#include <stddef.h>

/* Turns `count` pixels of three values into three planes. A value has 1, 2 or 4 bytes. */
void fl_split_planes(const void *pixels, size_t count, size_t size, void *planes);

#endif
