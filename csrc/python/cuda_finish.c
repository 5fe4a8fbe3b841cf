/* Binds the host's side of finishing images on the GPU. Nothing here needs the driver. */
#include "python/cuda_binding.h"

int fl_py_to_finish(PyObject *tuple, void *job)
{
    int channels, height, width, dtype, interleaved;
    if (!PyArg_Parse(tuple, "((iii)ip)", &channels, &height, &width, &dtype, &interleaved))
        return 0;
    bool is_type = dtype >= 0 && dtype < FL_DTYPES;
    *(FlFinish *)job = (FlFinish){
        .packed_size = is_type ? fl_packed_size(channels, height, width, (FlDType)dtype) : 0,
        .channels = channels,
        .pixels = (uint32_t)height * width,
        .item_size = is_type ? fl_dtype_size((FlDType)dtype) : 0,
        .interleaved = interleaved,
    };
    return 1;
}

static PyObject *packed_size(PyObject *Py_UNUSED(module), PyObject *args)
{
    FlFinish job;
    if (!PyArg_ParseTuple(args, "O&", fl_py_to_finish, &job))
        return NULL;
    return PyLong_FromUnsignedLong(job.packed_size);
}

static PyObject *finish_on_host(PyObject *Py_UNUSED(module), PyObject *args)
{
    FlFinish job;
    PyArrayObject *packed, *finished;
    if (!PyArg_ParseTuple(args, "O&O!O!", fl_py_to_finish, &job, &PyArray_Type, &packed,
                          &PyArray_Type, &finished))
        return NULL;
    size_t samples = job.packed_size ? (size_t)PyArray_NBYTES(packed) / job.packed_size : 0;
    if (samples == 0 || samples > INT_MAX || !PyArray_ISCARRAY_RO(packed) ||
        !PyArray_ISCARRAY(finished) || !PyArray_ISNUMBER(finished) ||
        (size_t)PyArray_NBYTES(finished) != samples * job.channels * job.pixels * job.item_size)
        return PyErr_Format(PyExc_ValueError, "the arrays do not fit these packed images");
    job.packed = PyArray_DATA(packed);
    job.finished = PyArray_DATA(finished);
    Py_BEGIN_ALLOW_THREADS
    fl_finish_on_host(job, (unsigned)samples);
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"packed_size", packed_size, METH_VARARGS, NULL},
    {"finish_on_host", finish_on_host, METH_VARARGS, NULL},
    {0},
};

int fl_py_add_cuda_finish(PyObject *module)
{
    if (PyModule_AddStringConstant(module, "FINISH_PTX", fl_finish_ptx) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
