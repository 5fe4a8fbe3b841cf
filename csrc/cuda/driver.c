#include "cuda/driver.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "base/numeric.h"

const char *fl_cu_load(FlCuDriver *driver, const char *library)
{
    static const struct {
        const char *symbol;
        size_t offset;
    } functions[] = {
#define ENTRY(name, suffix, parameters) {#name suffix, offsetof(FlCuDriver, name)},
        FL_CU_REQUIRED(ENTRY) FL_CU_OPTIONAL(ENTRY)
#undef ENTRY
    };
    void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return dlerror();
    for (size_t i = 0; i < FL_COUNT(functions); i++) {
        void *function = dlsym(handle, functions[i].symbol);
        if (!function && functions[i].offset < offsetof(FlCuDriver, cuCtxRecordEvent))
            return dlerror();
        memcpy((char *)driver + functions[i].offset, &function, sizeof function);
    }
    return NULL;
}

FlCuResult fl_cu_enter(const FlCuDriver *driver, FlCuContext context, unsigned *capture_mode)
{
    FlCuResult result = driver->cuCtxPushCurrent(context);
    if (result != FL_CU_SUCCESS)
        return result;
    *capture_mode = FL_CU_CAPTURE_RELAXED;
    result = driver->cuThreadExchangeStreamCaptureMode(capture_mode);
    if (result != FL_CU_SUCCESS)
        driver->cuCtxPopCurrent(&context);
    return result;
}

FlCuResult fl_cu_leave(const FlCuDriver *driver, unsigned capture_mode)
{
    FlCuContext popped;
    FlCuResult restored = driver->cuThreadExchangeStreamCaptureMode(&capture_mode);
    FlCuResult left = driver->cuCtxPopCurrent(&popped);
    return restored != FL_CU_SUCCESS ? restored : left;
}

typedef struct HostCopy {
    void *to;
    const void *from;
    size_t size;
} HostCopy;

static void run_host_copy(void *argument)
{
    HostCopy *copy = argument;
    memcpy(copy->to, copy->from, copy->size);
    free(copy);
}

FlCuResult fl_cu_copy_on_host(const FlCuDriver *driver, void *to, const void *from, size_t size,
                              FlCuStream stream)
{
    HostCopy *copy = malloc(sizeof *copy);
    if (!copy)
        return FL_CU_OUT_OF_MEMORY;
    *copy = (HostCopy){to, from, size};
    /* `copy` is not freed on failure, since the driver may report an earlier error and still have
     * queued it. */
    return driver->cuLaunchHostFunc(stream, run_host_copy, copy);
}
