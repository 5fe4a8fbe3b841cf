/* Finishing on the GPU: images travel as uint8, and a kernel converts and lays them out. */
#ifndef FL_CUDA_FINISH_H
#define FL_CUDA_FINISH_H

#include "base/dtype.h"
#include "cuda/driver.h"
#include "cuda/finish_element.h"
#include "ops/tile.h"

/* The kernel; empty in a build without the CUDA Toolkit. */
extern const char fl_finish_ptx[];

/* The bytes of a packed sample, or 0 if such a sample cannot be packed. */
size_t fl_packed_size(int channels, int height, int width, FlDType dtype);

/* Returns false, having written nothing, unless the tile is uint8 that stands for floats. */
bool fl_pack(const FlTile *tile, FlDType dtype, uint8_t *packed);

/* Both need a current context. The kernel's module stays loaded. */
FlCuResult fl_finish_load(const FlCuDriver *driver, FlCuKernel *kernel);
FlCuResult fl_finish_launch(const FlCuDriver *driver, FlCuKernel kernel, FlFinish job,
                            unsigned samples, FlCuStream stream);

void fl_finish_on_host(FlFinish job, unsigned samples);

#endif
