/* Binds one GPU's primary context. Each method is one driver call, made without the GIL since any
 * of them may block. Handles and addresses are integers, whose lifetimes _batch/cuda/ looks
 * after. */
#include "python/cuda_binding.h"

typedef struct Context {
    PyObject_HEAD
    FlPyDriver *driver;
    FlCuContext handle;
} Context;

typedef struct Call {
    PyThreadState *thread;
    unsigned capture_mode;
} Call;

static bool begin(const Context *self, Call *call)
{
    if (!fl_py_cuda_is_usable(self->driver))
        return false;
    call->thread = PyEval_SaveThread();
    FlCuResult result = fl_cu_enter(&self->driver->cu, self->handle, &call->capture_mode);
    if (result != FL_CU_SUCCESS)
        PyEval_RestoreThread(call->thread);
    return fl_py_cuda_succeeded(self->driver, "entering the CUDA context", result);
}

static bool end(const Context *self, const Call *call, const char *function, FlCuResult result)
{
    FlCuResult left = fl_cu_leave(&self->driver->cu, call->capture_mode);
    PyEval_RestoreThread(call->thread);
    return fl_py_cuda_succeeded(self->driver, function, result) &&
           fl_py_cuda_succeeded(self->driver, "leaving the CUDA context", left);
}

/* Both need `self` and `call`, and give false with an exception. */
#define RUN(what, expression) (begin(self, &call) && end(self, &call, what, expression))
#define CALL(function, ...) RUN(#function, self->driver->cu.function(__VA_ARGS__))

static int to_pointer(PyObject *integer, void *pointer)
{
    *(void **)pointer = PyLong_AsVoidPtr(integer);
    return !PyErr_Occurred();
}

static PyObject *none_if(bool ok)
{
    return ok ? Py_NewRef(Py_None) : NULL;
}

static PyObject *allocate(Context *self, PyObject *args)
{
    Call call;
    Py_ssize_t size;
    FlCuAddress address;
    bool ok = PyArg_ParseTuple(args, "n", &size) && CALL(cuMemAlloc, &address, size);
    return ok ? PyLong_FromUnsignedLongLong(address) : NULL;
}

static PyObject *free_memory(Context *self, PyObject *args)
{
    Call call;
    FlCuAddress address;
    return none_if(PyArg_ParseTuple(args, "K", &address) && CALL(cuMemFree, address));
}

static PyObject *allocate_pinned(Context *self, PyObject *args)
{
    Call call;
    Py_ssize_t size;
    void *data;
    bool ok = PyArg_ParseTuple(args, "n", &size) &&
              CALL(cuMemHostAlloc, &data, size, FL_CU_HOST_PORTABLE);
    return ok ? PyLong_FromVoidPtr(data) : NULL;
}

static PyObject *free_pinned(Context *self, PyObject *args)
{
    Call call;
    void *data;
    return none_if(PyArg_ParseTuple(args, "O&", to_pointer, &data) && CALL(cuMemFreeHost, data));
}

static PyObject *new_stream(Context *self, PyObject *Py_UNUSED(args))
{
    Call call;
    FlCuStream stream;
    return CALL(cuStreamCreate, &stream, FL_CU_STREAM_NON_BLOCKING) ? PyLong_FromVoidPtr(stream)
                                                                    : NULL;
}

static PyObject *new_event(Context *self, PyObject *args)
{
    Call call;
    int timed;
    FlCuEvent event;
    bool ok = PyArg_ParseTuple(args, "p", &timed) &&
              CALL(cuEventCreate, &event,
                   FL_CU_EVENT_BLOCKING_SYNC | (timed ? 0 : FL_CU_EVENT_DISABLE_TIMING));
    return ok ? PyLong_FromVoidPtr(event) : NULL;
}

static PyObject *record(Context *self, PyObject *args)
{
    Call call;
    FlCuEvent event;
    FlCuStream stream;
    return none_if(PyArg_ParseTuple(args, "O&O&", to_pointer, &event, to_pointer, &stream) &&
                   CALL(cuEventRecord, event, stream));
}

static FlCuResult record_context(const Context *self, FlCuEvent event, bool *is_supported)
{
    const FlCuDriver *cu = &self->driver->cu;
    FlCuResult result =
        cu->cuCtxRecordEvent ? cu->cuCtxRecordEvent(self->handle, event) : FL_CU_NOT_SUPPORTED;
    *is_supported = result != FL_CU_NOT_SUPPORTED;
    return *is_supported ? result : FL_CU_SUCCESS;
}

static PyObject *record_everything(Context *self, PyObject *args)
{
    Call call;
    FlCuEvent event;
    bool is_supported;
    bool ok = PyArg_ParseTuple(args, "O&", to_pointer, &event) &&
              RUN("cuCtxRecordEvent", record_context(self, event, &is_supported));
    return ok ? PyBool_FromLong(is_supported) : NULL;
}

static PyObject *hold_stream(Context *self, PyObject *args)
{
    Call call;
    FlCuStream stream;
    FlCuEvent event;
    return none_if(PyArg_ParseTuple(args, "O&O&", to_pointer, &stream, to_pointer, &event) &&
                   CALL(cuStreamWaitEvent, stream, event, 0));
}

static FlCuResult query(const FlCuDriver *cu, FlCuEvent event, bool *has_happened)
{
    FlCuResult result = cu->cuEventQuery(event);
    *has_happened = result == FL_CU_SUCCESS;
    return result == FL_CU_NOT_READY ? FL_CU_SUCCESS : result;
}

static PyObject *has_happened(Context *self, PyObject *args)
{
    Call call;
    FlCuEvent event;
    bool happened;
    bool ok = PyArg_ParseTuple(args, "O&", to_pointer, &event) &&
              RUN("cuEventQuery", query(&self->driver->cu, event, &happened));
    return ok ? PyBool_FromLong(happened) : NULL;
}

static PyObject *milliseconds_between(Context *self, PyObject *args)
{
    Call call;
    FlCuEvent first, second;
    float milliseconds;
    bool ok = PyArg_ParseTuple(args, "O&O&", to_pointer, &first, to_pointer, &second) &&
              CALL(cuEventElapsedTime, &milliseconds, first, second);
    return ok ? PyFloat_FromDouble(milliseconds) : NULL;
}

static PyObject *wait_for_event(Context *self, PyObject *args)
{
    Call call;
    FlCuEvent event;
    return none_if(PyArg_ParseTuple(args, "O&", to_pointer, &event) &&
                   CALL(cuEventSynchronize, event));
}

static PyObject *wait_for_stream(Context *self, PyObject *args)
{
    Call call;
    FlCuStream stream;
    return none_if(PyArg_ParseTuple(args, "O&", to_pointer, &stream) &&
                   CALL(cuStreamSynchronize, stream));
}

static PyObject *wait_for_everything(Context *self, PyObject *Py_UNUSED(args))
{
    Call call;
    return none_if(RUN("cuCtxSynchronize", self->driver->cu.cuCtxSynchronize()));
}

typedef struct Copy {
    void *to, *from;
    Py_ssize_t size;
    FlCuStream stream;
} Copy;

static bool read_copy(PyObject *args, Copy *copy)
{
    return PyArg_ParseTuple(args, "O&O&nO&", to_pointer, &copy->to, to_pointer, &copy->from,
                            &copy->size, to_pointer, &copy->stream);
}

static PyObject *upload(Context *self, PyObject *args)
{
    Call call;
    Copy c;
    return none_if(read_copy(args, &c) &&
                   CALL(cuMemcpyHtoDAsync, (uintptr_t)c.to, c.from, c.size, c.stream));
}

static PyObject *download(Context *self, PyObject *args)
{
    Call call;
    Copy c;
    return none_if(read_copy(args, &c) &&
                   CALL(cuMemcpyDtoHAsync, c.to, (uintptr_t)c.from, c.size, c.stream));
}

static PyObject *copy_on_device(Context *self, PyObject *args)
{
    Call call;
    Copy c;
    return none_if(read_copy(args, &c) &&
                   CALL(cuMemcpyDtoDAsync, (uintptr_t)c.to, (uintptr_t)c.from, c.size, c.stream));
}

static PyObject *copy_on_host(Context *self, PyObject *args)
{
    Call call;
    Copy c;
    return none_if(read_copy(args, &c) &&
                   RUN("cuLaunchHostFunc",
                       fl_cu_copy_on_host(&self->driver->cu, c.to, c.from, c.size, c.stream)));
}

static PyObject *load_finish(Context *self, PyObject *Py_UNUSED(args))
{
    Call call;
    FlCuKernel kernel;
    bool ok = RUN("loading the kernel", fl_finish_load(&self->driver->cu, &kernel));
    return ok ? PyLong_FromVoidPtr(kernel) : NULL;
}

static PyObject *finish(Context *self, PyObject *args)
{
    Call call;
    FlCuKernel kernel;
    FlFinish job;
    unsigned samples;
    FlCuStream stream;
    return none_if(
        PyArg_ParseTuple(args, "O&O&O&O&IO&", to_pointer, &kernel, fl_py_to_finish, &job,
                         to_pointer, &job.finished, to_pointer, &job.packed, &samples, to_pointer,
                         &stream) &&
        RUN("cuLaunchKernel", fl_finish_launch(&self->driver->cu, kernel, job, samples, stream)));
}

#define METHOD(name, flags) {#name, FL_METHOD(name), flags, NULL}
static PyMethodDef methods[] = {
    METHOD(allocate, METH_VARARGS),
    METHOD(free_memory, METH_VARARGS),
    METHOD(allocate_pinned, METH_VARARGS),
    METHOD(free_pinned, METH_VARARGS),
    METHOD(new_stream, METH_NOARGS),
    METHOD(new_event, METH_VARARGS),
    METHOD(record, METH_VARARGS),
    METHOD(record_everything, METH_VARARGS),
    METHOD(hold_stream, METH_VARARGS),
    METHOD(has_happened, METH_VARARGS),
    METHOD(milliseconds_between, METH_VARARGS),
    METHOD(wait_for_event, METH_VARARGS),
    METHOD(wait_for_stream, METH_VARARGS),
    METHOD(wait_for_everything, METH_NOARGS),
    METHOD(upload, METH_VARARGS),
    METHOD(download, METH_VARARGS),
    METHOD(copy_on_device, METH_VARARGS),
    METHOD(copy_on_host, METH_VARARGS),
    METHOD(load_finish, METH_NOARGS),
    METHOD(finish, METH_VARARGS),
    {0},
};

static void context_dealloc(Context *self)
{
    Py_DECREF(self->driver);
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject context_type = {
    FL_TYPE("CudaContext", Context),
    .tp_dealloc = (destructor)context_dealloc,
    .tp_methods = methods,
};

PyObject *fl_py_cuda_context(FlPyDriver *driver, FlCuContext context)
{
    Context *self = PyObject_New(Context, &context_type);
    if (self) {
        self->driver = (FlPyDriver *)Py_NewRef(driver);
        self->handle = context;
    }
    return (PyObject *)self;
}

int fl_py_add_cuda_context(PyObject *module)
{
    return PyModule_AddType(module, &context_type);
}
