/* Finishes images on the GPU. They travel as uint8, and a kernel converts and lays them out. */
#ifndef FL_CUDA_FINISH_H
#define FL_CUDA_FINISH_H

#include "base/dtype.h"
#include "cuda/driver.h"
#include "cuda/finish_element.h"
#include "ops/tile.h"

/* This is the kernel's PTX. It is empty in a build without the CUDA Toolkit. */
extern const char fl_finish_ptx[];

/* Returns the size of a packed sample in bytes, or 0 if such a sample cannot be packed. */
size_t fl_packed_size(int channels, int height, int width, FlDType dtype);

/* Packs a tile whose pixels are uint8 with a pending table of floats. For any other tile it writes
 * nothing and returns false. */
bool fl_pack(const FlTile *tile, FlDType dtype, uint8_t *packed);

/* Loading and launching need a current context. The kernel's module is never unloaded. */
FlCuResult fl_finish_load(const FlCuDriver *driver, FlCuKernel *kernel);
FlCuResult fl_finish_launch(const FlCuDriver *driver, FlCuKernel kernel, FlFinish job,
                            unsigned samples, FlCuStream stream);

void fl_finish_on_host(FlFinish job, unsigned samples);

#endif
