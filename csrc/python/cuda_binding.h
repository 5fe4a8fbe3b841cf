/* Declares what the CUDA bindings share. */
#ifndef FL_PYTHON_CUDA_BINDING_H
#define FL_PYTHON_CUDA_BINDING_H

#include "python/binding.h"

#include "cuda/finish.h"

typedef struct FlPyDriver {
    PyObject_HEAD
    FlCuDriver cu;
    _Atomic pid_t process; /* This process initialised CUDA. It is 0 if none has. */
} FlPyDriver;

/* On failure both return false with an exception set. */
bool fl_py_cuda_succeeded(const FlPyDriver *driver, const char *function, FlCuResult result);
bool fl_py_cuda_is_usable(const FlPyDriver *driver);

/* Takes over a retained context, which is never released: the last release would reset it. */
PyObject *fl_py_cuda_context(FlPyDriver *driver, FlCuContext context);

/* This converter for "O&" turns ((channels, height, width), dtype, interleaved) into an
 * FlFinish. */
int fl_py_to_finish(PyObject *tuple, void *job);

#endif
