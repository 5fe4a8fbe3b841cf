/* The double's bookkeeping, devices and contexts. */
#include "double.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

Controls controls = {.devices = DEVICES};

/* Handles differ from devices' numbers, so that a mix-up shows. */
enum { FIRST_HANDLE = 100, MAX_NESTING = 8 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct CUctx_st contexts[DEVICES];
static pid_t process;

static _Thread_local const char *function_name = "a stream";
static _Thread_local CUcontext stack[MAX_NESTING];
static _Thread_local int nesting;
static _Thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

void lock(void)
{
    pthread_mutex_lock(&mutex);
}

void await_change(void)
{
    pthread_cond_wait(&changed, &mutex);
}

void announce_change(void)
{
    pthread_cond_broadcast(&changed);
}

CUresult leave(CUresult result)
{
    pthread_mutex_unlock(&mutex);
    return result;
}

void note_violation(const char *what)
{
    if (!controls.first_violation[0])
        snprintf(controls.first_violation, sizeof controls.first_violation, "%s: %s", function_name,
                 what);
}

CUresult violate(CUresult result, const char *what)
{
    note_violation(what);
    return leave(result);
}

static const char *misuse(Needs needs)
{
    if (needs >= INIT && process != getpid())
        return "CUDA is not initialised in this process";
    if (needs >= CONTEXT && nesting == 0)
        return "no context is current";
    if (needs == CONTEXT_OUTSIDE_CAPTURE && capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED)
        for (int i = 0; i < DEVICES; i++)
            if (contexts[i].is_capturing)
                return "this invalidates a graph's capture";
    return NULL;
}

CUresult enter(const char *function, Needs needs)
{
    lock();
    function_name = function;
    if (misuse(needs)) {
        note_violation(misuse(needs));
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    return ++controls.calls == controls.failing_call ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS;
}

CUcontext current_context(void)
{
    return nesting ? stack[nesting - 1] : NULL;
}

int current_device(void)
{
    return (int)(current_context() - contexts);
}

CUresult cuInit(unsigned flags)
{
    ENTER(NO_INIT);
    if (flags != 0 || (process && process != getpid()))
        return violate(CUDA_ERROR_NOT_INITIALIZED, "flags, or a forked child");
    if (controls.devices == 0)
        return leave(CUDA_ERROR_NO_DEVICE);
    process = getpid();
    controls.is_initialised = true;
    return leave(CUDA_SUCCESS);
}

CUresult cuDriverGetVersion(int *version)
{
    ENTER(NO_INIT);
    *version = 12040;
    return leave(CUDA_SUCCESS);
}

CUresult cuGetErrorName(CUresult error, const char **name)
{
    *name = error == CUDA_ERROR_NO_DEVICE       ? "CUDA_ERROR_NO_DEVICE"
            : error == CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY"
            : error == CUDA_ERROR_UNKNOWN       ? "CUDA_ERROR_UNKNOWN"
                                                : NULL;
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetCount(int *count)
{
    ENTER(INIT);
    *count = (int)controls.devices;
    return leave(CUDA_SUCCESS);
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    ENTER(INIT);
    if (ordinal < 0 || ordinal >= controls.devices)
        return violate(CUDA_ERROR_INVALID_DEVICE, "no such device");
    *device = FIRST_HANDLE + ordinal;
    return leave(CUDA_SUCCESS);
}

static CUcontext context_of(CUdevice device)
{
    int index = device - FIRST_HANDLE;
    return index >= 0 && index < controls.devices ? &contexts[index] : NULL;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *result, CUdevice device)
{
    ENTER(INIT);
    CUcontext context = *result = context_of(device);
    if (!context)
        return violate(CUDA_ERROR_INVALID_DEVICE, "no such device");
    if (!context->is_retained)
        *context = (struct CUctx_st){true, false, new_stream(context), new_stream(context)};
    return leave(CUDA_SUCCESS);
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active)
{
    ENTER(INIT);
    if (!context_of(device))
        return violate(CUDA_ERROR_INVALID_DEVICE, "no such device");
    *flags = 0;
    *active = context_of(device)->is_retained;
    return leave(CUDA_SUCCESS);
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    ENTER(INIT);
    *context = current_context();
    return leave(CUDA_SUCCESS);
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    ENTER(CONTEXT);
    *device = FIRST_HANDLE + current_device();
    return leave(CUDA_SUCCESS);
}

CUresult cuCtxPushCurrent(CUcontext context)
{
    ENTER(INIT);
    if (!context || !context->is_retained || nesting == MAX_NESTING)
        return violate(CUDA_ERROR_INVALID_CONTEXT, "not a context, or pushes without pops");
    stack[nesting++] = context;
    return leave(CUDA_SUCCESS);
}

/* These two do their work even when they fail, as when they report an earlier error. */
CUresult cuCtxPopCurrent(CUcontext *context)
{
    CUresult result = enter(__func__, CONTEXT);
    if (nesting > 0)
        *context = stack[--nesting];
    return leave(result);
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    CUresult result = enter(__func__, INIT);
    if (result == CUDA_SUCCESS || *mode != CU_STREAM_CAPTURE_MODE_RELAXED) {
        CUstreamCaptureMode previous = capture_mode;
        capture_mode = *mode;
        *mode = previous;
    }
    return leave(result);
}

CUresult cuCtxSynchronize(void)
{
    ENTER(CONTEXT);
    if (current_context()->is_capturing)
        return violate(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "this invalidates a graph's capture");
    wait_on_host(mark_of_context(current_context()));
    return leave(CUDA_SUCCESS);
}

#ifndef OLD_DRIVER
CUresult cuCtxRecordEvent(CUcontext context, CUevent event)
{
    ENTER(INIT);
    if (context->is_capturing)
        return violate(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "this invalidates a graph's capture");
    if (event->context != context)
        return violate(CUDA_ERROR_INVALID_HANDLE, "the event is another context's");
    event->mark = mark_of_context(context);
    event->is_recorded = true;
    return leave(CUDA_SUCCESS);
}
#endif

void double_set_capturing(int device, bool is_capturing)
{
    lock();
    contexts[device].is_capturing = is_capturing;
    leave(CUDA_SUCCESS);
}

bool double_thread_is_as_new(void)
{
    return nesting == 0 && capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}
