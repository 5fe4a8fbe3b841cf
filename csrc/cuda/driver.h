/* The CUDA driver is loaded at run time. Building needs no toolkit, so the types are spelled out
 * here; the tests' double of the driver checks them, and each symbol's name, against cuda.h. */
#ifndef FL_CUDA_DRIVER_H
#define FL_CUDA_DRIVER_H

#include <stddef.h>

typedef unsigned FlCuResult;
typedef unsigned long long FlCuAddress;
typedef struct CUctx_st *FlCuContext;
typedef struct CUstream_st *FlCuStream;
typedef struct CUevent_st *FlCuEvent;
typedef struct CUmod_st *FlCuModule;
typedef struct CUfunc_st *FlCuKernel;

enum {
    FL_CU_SUCCESS = 0,
    FL_CU_OUT_OF_MEMORY = 2,
    FL_CU_NOT_READY = 600,
    FL_CU_NOT_SUPPORTED = 801,

    FL_CU_HOST_PORTABLE = 1,
    FL_CU_STREAM_NON_BLOCKING = 1,
    FL_CU_EVENT_BLOCKING_SYNC = 1,
    FL_CU_EVENT_DISABLE_TIMING = 2,
    FL_CU_CAPTURE_RELAXED = 2,
};

/* Each entry gives a function's name, the version suffix of its symbol, and its parameters. */
#define FL_CU_REQUIRED(X)                                                                          \
    X(cuInit, "", (unsigned))                                                                      \
    X(cuDriverGetVersion, "", (int *))                                                             \
    X(cuGetErrorName, "", (FlCuResult, const char **))                                             \
    X(cuDeviceGetCount, "", (int *))                                                               \
    X(cuDeviceGet, "", (int *, int))                                                               \
    X(cuDevicePrimaryCtxRetain, "", (FlCuContext *, int))                                          \
    X(cuDevicePrimaryCtxGetState, "", (int, unsigned *, int *))                                    \
    X(cuCtxGetCurrent, "", (FlCuContext *))                                                        \
    X(cuCtxGetDevice, "", (int *))                                                                 \
    X(cuCtxPushCurrent, "_v2", (FlCuContext))                                                      \
    X(cuCtxPopCurrent, "_v2", (FlCuContext *))                                                     \
    X(cuCtxSynchronize, "", (void))                                                                \
    X(cuThreadExchangeStreamCaptureMode, "", (unsigned *))                                         \
    X(cuMemAlloc, "_v2", (FlCuAddress *, size_t))                                                  \
    X(cuMemFree, "_v2", (FlCuAddress))                                                             \
    X(cuMemHostAlloc, "", (void **, size_t, unsigned))                                             \
    X(cuMemFreeHost, "", (void *))                                                                 \
    X(cuMemcpyHtoDAsync, "_v2", (FlCuAddress, const void *, size_t, FlCuStream))                   \
    X(cuMemcpyDtoHAsync, "_v2", (void *, FlCuAddress, size_t, FlCuStream))                         \
    X(cuMemcpyDtoDAsync, "_v2", (FlCuAddress, FlCuAddress, size_t, FlCuStream))                    \
    X(cuStreamCreate, "", (FlCuStream *, unsigned))                                                \
    X(cuStreamWaitEvent, "", (FlCuStream, FlCuEvent, unsigned))                                    \
    X(cuStreamSynchronize, "", (FlCuStream))                                                       \
    X(cuEventCreate, "", (FlCuEvent *, unsigned))                                                  \
    X(cuEventRecord, "", (FlCuEvent, FlCuStream))                                                  \
    X(cuEventQuery, "", (FlCuEvent))                                                               \
    X(cuEventSynchronize, "", (FlCuEvent))                                                         \
    X(cuEventElapsedTime, "", (float *, FlCuEvent, FlCuEvent))                                     \
    X(cuLaunchHostFunc, "", (FlCuStream, void (*)(void *), void *))                                \
    X(cuModuleLoadData, "", (FlCuModule *, const void *))                                          \
    X(cuModuleGetFunction, "", (FlCuKernel *, FlCuModule, const char *))                           \
    X(cuLaunchKernel, "",                                                                          \
      (FlCuKernel, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,           \
       FlCuStream, void **, void **))

/* These functions are NULL with a driver older than CUDA 12.5. */
#define FL_CU_OPTIONAL(X) X(cuCtxRecordEvent, "", (FlCuContext, FlCuEvent))

typedef struct FlCuDriver {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator. */
#define FL_CU_MEMBER(name, suffix, parameters) FlCuResult(*name) parameters;
    FL_CU_REQUIRED(FL_CU_MEMBER)
    FL_CU_OPTIONAL(FL_CU_MEMBER)
#undef FL_CU_MEMBER
} FlCuDriver;

/* Returns NULL on success, or else a message that lasts until this thread's next dl* call. The
 * library is never unloaded. This does not initialise CUDA, so forking remains safe. */
const char *fl_cu_load(FlCuDriver *driver, const char *library);

/* Between these two, the context is current and the thread's calls cannot invalidate a graph that
 * is being captured. Leaving restores both; do not leave if entering failed. */
FlCuResult fl_cu_enter(const FlCuDriver *driver, FlCuContext context, unsigned *capture_mode);
FlCuResult fl_cu_leave(const FlCuDriver *driver, unsigned capture_mode);

/* Queues a memcpy in the stream. One of the driver's threads runs it. */
FlCuResult fl_cu_copy_on_host(const FlCuDriver *driver, void *to, const void *from, size_t size,
                              FlCuStream stream);

#endif
