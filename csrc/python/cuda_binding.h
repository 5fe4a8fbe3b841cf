/* What the CUDA bindings share. */
#ifndef FL_PYTHON_CUDA_BINDING_H
#define FL_PYTHON_CUDA_BINDING_H

#include "python/binding.h"

#include "cuda/finish.h"

typedef struct FlPyDriver {
    PyObject_HEAD
    FlCuDriver cu;
    pid_t process; /* that initialised CUDA, or 0 */
} FlPyDriver;

/* Both return false with an exception. */
bool fl_py_cuda_succeeded(const FlPyDriver *driver, const char *function, FlCuResult result);
bool fl_py_cuda_is_usable(const FlPyDriver *driver);

/* Takes over a retained context, which is never released: the last release would reset it. */
PyObject *fl_py_cuda_context(FlPyDriver *driver, FlCuContext context);

/* An "O&" converter of ((channels, height, width), dtype, interleaved), to an FlFinish. */
int fl_py_to_finish(PyObject *tuple, void *job);

#endif
