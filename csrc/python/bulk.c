/* Does work that Python can do too, but only by giving up the GIL again and again, which costs its
 * threads more than the work does. */
#include "python/binding.h"

#include "engine/scratch.h"
#include "io/file.h"
#include "ops/kernels/planes.h"

/* Larger files would swell the thread's scratch memory. */
enum { MAX_READ_SIZE = 16 << 20 };

static PyObject *read_file(PyObject *Py_UNUSED(module), PyObject *path)
{
    PyObject *encoded;
    if (!PyUnicode_FSConverter(path, &encoded))
        return NULL;
    const uint8_t *data = NULL;
    size_t size = 0;
    FlStatus status = FL_NO_MEMORY;
    Py_BEGIN_ALLOW_THREADS
    FlScratch *scratch = fl_scratch();
    if (scratch)
        status =
            fl_read_file(PyBytes_AS_STRING(encoded), MAX_READ_SIZE, &scratch->arena, &data, &size);
    Py_END_ALLOW_THREADS
    Py_DECREF(encoded);
    if (status != FL_OK)
        Py_RETURN_NONE;
    return PyBytes_FromStringAndSize((const char *)data, (Py_ssize_t)size);
}

/* Returns whether it has the shape (3, height, width) over dense memory of shape (height, width,
 * 3). */
static bool is_interleaved(PyArrayObject *row)
{
    npy_intp size = PyArray_ITEMSIZE(row);
    return PyArray_NDIM(row) == 3 && PyArray_DIM(row, 0) == 3 && !PyArray_ISCARRAY_RO(row) &&
           (size == 1 || size == 2 || size == 4) && PyArray_ISNOTSWAPPED(row) &&
           PyArray_STRIDE(row, 0) == size && PyArray_STRIDE(row, 2) == 3 * size &&
           PyArray_STRIDE(row, 1) == 3 * size * PyArray_DIM(row, 2);
}

static PyObject *stack(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *rows;
    PyArrayObject *batch;
    if (!PyArg_ParseTuple(args, "O!O!", &PyTuple_Type, &rows, &PyArray_Type, &batch))
        return NULL;
    Py_ssize_t count = PyTuple_GET_SIZE(rows);
    if (count == 0 || !PyArray_ISCARRAY(batch) || !PyArray_ISNUMBER(batch))
        Py_RETURN_FALSE;
    npy_intp size = PyArray_NBYTES(batch) / count;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyArrayObject *row = (PyArrayObject *)PyTuple_GET_ITEM(rows, i);
        if (!PyArray_Check(row) || !(PyArray_ISCARRAY_RO(row) || is_interleaved(row)) ||
            PyArray_NBYTES(row) != size)
            Py_RETURN_FALSE;
    }
    Py_BEGIN_ALLOW_THREADS
    for (Py_ssize_t i = 0; i < count; i++) {
        PyArrayObject *row = (PyArrayObject *)PyTuple_GET_ITEM(rows, i);
        char *place = PyArray_BYTES(batch) + i * size;
        if (is_interleaved(row))
            fl_split_planes(PyArray_DATA(row), PyArray_SIZE(row) / 3, PyArray_ITEMSIZE(row), place);
        else
            memcpy(place, PyArray_DATA(row), size);
    }
    Py_END_ALLOW_THREADS
    Py_RETURN_TRUE;
}

static PyMethodDef functions[] = {
    {"read_file", read_file, METH_O, NULL},
    {"stack", stack, METH_VARARGS, NULL},
    {0},
};

int fl_py_add_bulk(PyObject *module)
{
    return PyModule_AddFunctions(module, functions);
}
