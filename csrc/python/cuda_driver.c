/* Binds the driver and its devices. */
#include "python/cuda_binding.h"

#include <unistd.h>

bool fl_py_cuda_succeeded(const FlPyDriver *driver, const char *function, FlCuResult result)
{
    if (result == FL_CU_SUCCESS)
        return true;
    const char *name = NULL;
    driver->cu.cuGetErrorName(result, &name);
    PyErr_Format(result == FL_CU_OUT_OF_MEMORY ? PyExc_MemoryError : PyExc_RuntimeError,
                 "%s failed with %s (%u)", function, name ? name : "an unknown error", result);
    return false;
}

bool fl_py_cuda_is_usable(const FlPyDriver *driver)
{
    if (driver->process != getpid())
        PyErr_SetString(PyExc_RuntimeError,
                        driver->process ? "CUDA cannot be used in a process that was forked after "
                                          "CUDA started; use the spawn start method"
                                        : "CUDA has not been started");
    return driver->process == getpid();
}

#define CHECK(self, function, ...)                                                                 \
    fl_py_cuda_succeeded(self, #function, (self)->cu.function(__VA_ARGS__))

static PyObject *driver_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    const char *library;
    if (!PyArg_ParseTuple(args, "s", &library))
        return NULL;
    FlPyDriver *self = (FlPyDriver *)type->tp_alloc(type, 0);
    const char *problem = self ? fl_cu_load(&self->cu, library) : NULL;
    if (problem) {
        PyErr_SetString(PyExc_OSError, problem);
        Py_CLEAR(self);
    }
    return (PyObject *)self;
}

static PyObject *driver_version(FlPyDriver *self, PyObject *Py_UNUSED(args))
{
    int version;
    return CHECK(self, cuDriverGetVersion, &version) ? PyLong_FromLong(version) : NULL;
}

static PyObject *driver_start(FlPyDriver *self, PyObject *Py_UNUSED(args))
{
    if (!self->process) {
        FlCuResult result;
        Py_BEGIN_ALLOW_THREADS
        result = self->cu.cuInit(0);
        Py_END_ALLOW_THREADS
        if (!fl_py_cuda_succeeded(self, "cuInit", result))
            return NULL;
        self->process = getpid();
    }
    int count;
    if (!fl_py_cuda_is_usable(self) || !CHECK(self, cuDeviceGetCount, &count))
        return NULL;
    return PyLong_FromLong(count);
}

static PyObject *driver_current_device(FlPyDriver *self, PyObject *Py_UNUSED(args))
{
    FlCuContext context;
    int current, count, device;
    if (!fl_py_cuda_is_usable(self) || !CHECK(self, cuCtxGetCurrent, &context))
        return NULL;
    if (!context)
        Py_RETURN_NONE;
    if (!CHECK(self, cuCtxGetDevice, &current) || !CHECK(self, cuDeviceGetCount, &count))
        return NULL;
    /* A device's handle is not promised to be its number. */
    for (int index = 0; index < count; index++) {
        if (!CHECK(self, cuDeviceGet, &device, index))
            return NULL;
        if (device == current)
            return PyLong_FromLong(index);
    }
    Py_RETURN_NONE;
}

static bool read_device(FlPyDriver *self, PyObject *args, int *device)
{
    int index;
    return PyArg_ParseTuple(args, "i", &index) && fl_py_cuda_is_usable(self) &&
           CHECK(self, cuDeviceGet, device, index);
}

static PyObject *driver_is_in_use(FlPyDriver *self, PyObject *args)
{
    int device, active;
    unsigned flags;
    if (!read_device(self, args, &device) ||
        !CHECK(self, cuDevicePrimaryCtxGetState, device, &flags, &active))
        return NULL;
    return PyBool_FromLong(active);
}

static PyObject *driver_context(FlPyDriver *self, PyObject *args)
{
    int device;
    FlCuContext context;
    FlCuResult result;
    if (!read_device(self, args, &device))
        return NULL;
    Py_BEGIN_ALLOW_THREADS
    result = self->cu.cuDevicePrimaryCtxRetain(&context, device);
    Py_END_ALLOW_THREADS
    if (!fl_py_cuda_succeeded(self, "cuDevicePrimaryCtxRetain", result))
        return NULL;
    return fl_py_cuda_context(self, context);
}

static PyMethodDef driver_methods[] = {
    {"version", FL_METHOD(driver_version), METH_NOARGS, NULL},
    {"start", FL_METHOD(driver_start), METH_NOARGS, NULL},
    {"current_device", FL_METHOD(driver_current_device), METH_NOARGS, NULL},
    {"is_in_use", FL_METHOD(driver_is_in_use), METH_VARARGS, NULL},
    {"context", FL_METHOD(driver_context), METH_VARARGS, NULL},
    {0},
};

static PyTypeObject driver_type = {
    FL_TYPE("CudaDriver", FlPyDriver),
    .tp_new = driver_new,
    .tp_methods = driver_methods,
};

int fl_py_add_cuda_driver(PyObject *module)
{
    return PyModule_AddType(module, &driver_type);
}
