/* The double's memory, copies and kernel. Pointers are checked when work is queued, and again when
 * it runs. */
#include "double.h"

#include <stdlib.h>
#include <string.h>

typedef struct Allocation {
    uint8_t *data;
    size_t size;
    Kind kind;
    CUcontext context;
    struct Allocation *next;
} Allocation;

struct CUfunc_st {
    CUcontext context;
};

struct CUmod_st {
    struct CUfunc_st kernel;
    const char *ptx;
};

static Allocation *allocations;
static const size_t LARGEST = (size_t)1 << 30;

/* NOLINTBEGIN(performance-no-int-to-ptr): the driver's device addresses are integers. */
static void *pointer(CUdeviceptr address)
{
    return (void *)(uintptr_t)address;
}
/* NOLINTEND(performance-no-int-to-ptr) */

bool lies_in(const void *data, size_t size, Kind kind, CUcontext context)
{
    for (const Allocation *a = allocations; a; a = a->next)
        if ((uintptr_t)data - (uintptr_t)a->data < a->size)
            return size <= a->size - (size_t)((const uint8_t *)data - a->data) && a->kind == kind &&
                   (kind == PINNED || a->context == context);
    return false;
}

static CUresult allocate(void **data, size_t size, Kind kind)
{
    if (size == 0)
        return violate(CUDA_ERROR_INVALID_VALUE, "no bytes");
    if (size > LARGEST)
        return leave(CUDA_ERROR_OUT_OF_MEMORY);
    Allocation *allocation = malloc(sizeof *allocation);
    if (!allocation || posix_memalign(data, 256, size) != 0)
        abort();
    memset(*data, GARBAGE, size);
    *allocation = (Allocation){*data, size, kind, current_context(), allocations};
    allocations = allocation;
    controls.allocations[kind]++;
    controls.bytes[kind] += (int64_t)size;
    if (controls.bytes[kind] > controls.most_bytes[kind])
        controls.most_bytes[kind] = controls.bytes[kind];
    return leave(CUDA_SUCCESS);
}

/* Does not wait for queued work, which the driver does not promise either. */
static CUresult release(const void *data, Kind kind)
{
    Allocation **link = &allocations;
    while (*link && (*link)->data != data)
        link = &(*link)->next;
    Allocation *allocation = *link;
    if (!allocation || !lies_in(data, 1, kind, current_context()))
        return violate(CUDA_ERROR_INVALID_VALUE, "not an allocation of this kind and context");
    if (current_context()->is_capturing)
        return violate(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "this may invalidate a capture");
    *link = allocation->next;
    controls.bytes[kind] -= (int64_t)allocation->size;
    /* The address is never used again, so any later use of it is caught. */
    memset(allocation->data, GARBAGE, allocation->size);
    free(allocation);
    return leave(CUDA_SUCCESS);
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size)
{
    ENTER(CONTEXT_OUTSIDE_CAPTURE);
    void *data = NULL;
    CUresult result = allocate(&data, size, DEVICE);
    *address = (uintptr_t)data;
    return result;
}

CUresult cuMemHostAlloc(void **data, size_t size, unsigned flags)
{
    ENTER(CONTEXT_OUTSIDE_CAPTURE);
    if (flags != CU_MEMHOSTALLOC_PORTABLE)
        return violate(CUDA_ERROR_INVALID_VALUE, "not portable, or slow for the CPU to read");
    return allocate(data, size, PINNED);
}

CUresult cuMemFree(CUdeviceptr address)
{
    ENTER(CONTEXT_OUTSIDE_CAPTURE);
    return release(pointer(address), DEVICE);
}

CUresult cuMemFreeHost(void *data)
{
    ENTER(CONTEXT_OUTSIDE_CAPTURE);
    return release(data, PINNED);
}

static bool has_valid_pointers(const Operation *operation, CUcontext context)
{
    if (operation->type == COPY)
        return lies_in(operation->to, operation->size, operation->to_kind, context) &&
               lies_in(operation->from, operation->size, operation->from_kind, context);
    FlFinish job = operation->job;
    size_t samples = operation->samples;
    return lies_in(job.packed, samples * job.packed_size, DEVICE, context) &&
           lies_in(job.finished, samples * job.channels * job.pixels * job.item_size, DEVICE,
                   context) &&
           ((uintptr_t)job.packed | job.packed_size | (uintptr_t)job.finished) % job.item_size == 0;
}

static CUresult queue_checked(CUstream stream, Operation operation)
{
    if (!has_valid_pointers(&operation, current_context()))
        return violate(CUDA_ERROR_INVALID_VALUE, "memory of the wrong kind, device or size");
    return queue(stream, operation);
}

static CUresult copy(void *to, Kind to_kind, const void *from, Kind from_kind, size_t size,
                     CUstream stream)
{
    return queue_checked(stream, (Operation){COPY, .to = to, from, to_kind, from_kind, size});
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream)
{
    ENTER(CONTEXT);
    controls.uploaded_bytes += (int64_t)size;
    return copy(pointer(to), DEVICE, from, PINNED, size, stream);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream)
{
    ENTER(CONTEXT);
    return copy(to, PINNED, pointer(from), DEVICE, size, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    ENTER(CONTEXT);
    return copy(pointer(to), DEVICE, pointer(from), DEVICE, size, stream);
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    ENTER(CONTEXT_OUTSIDE_CAPTURE);
    if (controls.refuses_ptx)
        return leave(CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
    *module = malloc(sizeof **module);
    if (!*module)
        abort();
    **module = (struct CUmod_st){{current_context()}, image};
    return leave(CUDA_SUCCESS);
}

CUresult cuModuleGetFunction(CUfunction *kernel, CUmodule module, const char *name)
{
    ENTER(CONTEXT);
    const char *entry = strstr(module->ptx, ".entry ");
    size_t length = strlen(name);
    if (!entry || strncmp(entry + 7, name, length) != 0 || entry[7 + length] != '(')
        return violate(CUDA_ERROR_NOT_FOUND, "no such kernel");
    const char *size = strchr(entry, '[');
    if (!size || strtoul(size + 1, NULL, 10) != sizeof(FlFinish))
        return violate(CUDA_ERROR_INVALID_VALUE, "the kernel's argument differs from the host's");
    *kernel = &module->kernel;
    return leave(CUDA_SUCCESS);
}

CUresult cuLaunchKernel(CUfunction kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **arguments, void **extra)
{
    ENTER(CONTEXT);
    if (kernel->context != current_context())
        return violate(CUDA_ERROR_INVALID_HANDLE, "the kernel is another context's");
    if (grid_x - 1 >= INT32_MAX || grid_y - 1 >= 65535 || block_x - 1 >= 1024 ||
        grid_z * block_y * block_z != 1 || shared_bytes || extra)
        return violate(CUDA_ERROR_INVALID_VALUE, "not a launch that finish.cu can serve");
    if (controls.refuses_launch)
        return leave(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
    controls.kernels++;
    KernelFault fault = current_device() == controls.faulty_device ? controls.kernel_fault : 0;
    return queue_checked(stream, (Operation){KERNEL, .job = *(FlFinish *)arguments[0], grid_x,
                                             grid_y * block_x, block_x, fault});
}

static void run_kernel(const Operation *launch)
{
    FlFinish job = launch->job;
    KernelFault fault = launch->fault;
    if (fault == WRITES_NOTHING)
        return;
    if (fault == IGNORES_LAYOUT)
        job.interleaved = false;
    unsigned running = fault == RUNS_ONE_BLOCK ? launch->block_threads : launch->threads;
    for (unsigned sample = 0; sample < launch->samples; sample++)
        for (unsigned thread = 0; thread < running; thread++)
            fl_finish_share(job, sample, thread, launch->threads);
    size_t values = (size_t)launch->samples * job.channels * job.pixels;
    if (fault == FLIPS_LAST_BIT)
        job.finished[(values - 1) * job.item_size] ^= 1;
    if (fault == SWAPS_HALVES_BYTES && job.item_size == 2)
        for (uint16_t *half = (uint16_t *)job.finished; values--; half++)
            *half = __builtin_bswap16(*half);
}

void run(const Operation *operation, CUcontext context)
{
    bool uses_memory = operation->type == COPY || operation->type == KERNEL;
    if (uses_memory && !has_valid_pointers(operation, context))
        note_violation("memory was freed before the work on it ran");
    else if (operation->type == COPY)
        memcpy(operation->to, operation->from, operation->size);
    else if (operation->type == HOST_FUNCTION)
        operation->function(operation->to);
    else if (operation->type == KERNEL)
        run_kernel(operation);
}

bool double_is_pinned(const void *data, size_t size)
{
    lock();
    bool is_pinned = lies_in(data, size, PINNED, NULL);
    leave(CUDA_SUCCESS);
    return is_pinned;
}
