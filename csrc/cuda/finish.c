#include "cuda/finish.h"

#include "base/numeric.h"
#include "ops/kernels/rows_kernels.h"

enum { BLOCK_THREADS = 256, VALUES_A_THREAD = 8, MAX_GRID_Y = 65535, SAMPLE_ALIGNMENT = 64 };

const char fl_finish_ptx[] = ""
#ifdef FL_HAVE_PTX_FILE
#include "finish_ptx.inc"
#endif
    ;

size_t fl_packed_size(int channels, int height, int width, FlDType dtype)
{
    if (dtype == FL_UINT8 || channels < 1 || channels > FL_MAX_CHANNELS || height < 1 ||
        width < 1 || (int64_t)height * width > INT32_MAX / channels)
        return 0;
    size_t plane = 256 * fl_dtype_size(dtype) + (size_t)height * width;
    return fl_round_up(channels * plane, SAMPLE_ALIGNMENT);
}

bool fl_pack(const FlTile *tile, FlDType dtype, uint8_t *packed)
{
    if (!tile->values)
        return false;
    size_t table_size = 256 * fl_dtype_size(dtype);
    for (int c = 0; c < tile->image.channels; c++, packed += table_size) {
        if (dtype == FL_FLOAT32)
            memcpy(packed, tile->values->value[c], table_size);
        else
            fl_row_kernels()->narrow(tile->values->value[c], 256, dtype, (uint16_t *)packed);
    }
    fl_emit(&tile->image, NULL, tile->mirrored, (FlEmitTarget){.data = packed});
    return true;
}

FlCuResult fl_finish_load(const FlCuDriver *driver, FlCuKernel *kernel)
{
    FlCuModule module;
    FlCuResult result = driver->cuModuleLoadData(&module, fl_finish_ptx);
    if (result != FL_CU_SUCCESS)
        return result;
    return driver->cuModuleGetFunction(kernel, module, "fl_finish");
}

FlCuResult fl_finish_launch(const FlCuDriver *driver, FlCuKernel kernel, FlFinish job,
                            unsigned samples, FlCuStream stream)
{
    unsigned blocks = (job.channels * job.pixels - 1) / (BLOCK_THREADS * VALUES_A_THREAD) + 1;
    void *arguments[] = {&job};
    return driver->cuLaunchKernel(kernel, samples, blocks < MAX_GRID_Y ? blocks : MAX_GRID_Y, 1,
                                  BLOCK_THREADS, 1, 1, 0, stream, arguments, NULL);
}

void fl_finish_on_host(FlFinish job, unsigned samples)
{
    for (unsigned sample = 0; sample < samples; sample++)
        fl_finish_share(job, sample, 0, 1);
}
