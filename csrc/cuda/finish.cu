/* The grid's x counts samples, and its y the blocks of one sample. */
#include "finish_element.h"

extern "C" __global__ void fl_finish(FlFinish job)
{
    fl_finish_share(job, blockIdx.x, blockIdx.y * blockDim.x + threadIdx.x, gridDim.y * blockDim.x);
}
