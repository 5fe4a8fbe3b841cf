/* Gathers rows of arrays and of files, without the GIL. */
#include "python/binding.h"

#include <errno.h>

#include "engine/gather.h"

static bool mismatch(void)
{
    PyErr_SetString(PyExc_ValueError, "the batch does not fit the rows that are to go into it");
    return false;
}

static size_t size_from_axis(PyArrayObject *array, int axis)
{
    size_t size = (size_t)PyArray_ITEMSIZE(array);
    for (; axis < PyArray_NDIM(array); axis++)
        size *= (size_t)PyArray_DIM(array, axis);
    return size;
}

static void describe_array(PyArrayObject *array, FlRows *rows)
{
    rows->data = PyArray_DATA(array);
    rows->count = PyArray_DIM(array, 0);
    rows->stride = PyArray_STRIDE(array, 0);
    rows->run_size = (size_t)PyArray_ITEMSIZE(array);
    int last = PyArray_NDIM(array) - 1;
    for (; last > 0; last--) {
        npy_intp length = PyArray_DIM(array, last);
        if (length != 1 && PyArray_STRIDE(array, last) != (npy_intp)rows->run_size)
            break;
        rows->run_size *= (size_t)length;
    }
    rows->axis_count = last;
    for (int i = 0; i < last; i++) {
        rows->axes[i].length = PyArray_DIM(array, i + 1);
        rows->axes[i].stride = PyArray_STRIDE(array, i + 1);
    }
}

static bool is_batch(PyArrayObject *array, int axes)
{
    return PyArray_ISCARRAY(array) && PyArray_ISNUMBER(array) && PyArray_NDIM(array) >= axes;
}

/* A row fills the batch from its axis `row_axis` on. */
static bool read_rows(PyObject *source, PyArrayObject *batch, int row_axis, FlRows *rows)
{
    if (!is_batch(batch, row_axis))
        return mismatch();
    rows->size = size_from_axis(batch, row_axis);
    int is_swapped;
    if (PyArray_Check(source)) {
        PyArrayObject *array = (PyArrayObject *)source;
        if (PyArray_NDIM(array) < 1 || PyArray_NDIM(array) > FL_MAX_AXES ||
            !PyArray_EquivTypenums(PyArray_TYPE(array), PyArray_TYPE(batch)) ||
            size_from_axis(array, 1) != rows->size)
            return mismatch();
        describe_array(array, rows);
        is_swapped = PyArray_ISBYTESWAPPED(array);
    } else {
        long long offset, count;
        if (!PyTuple_Check(source))
            return mismatch();
        if (!PyArg_ParseTuple(source, "iLLp", &rows->file, &offset, &count, &is_swapped))
            return false;
        rows->data = NULL;
        rows->file_offset = offset;
        rows->count = count;
        rows->stride = (ptrdiff_t)rows->size;
        rows->run_size = rows->size;
    }
    size_t number_size = (size_t)PyArray_ITEMSIZE(batch) / (PyArray_ISCOMPLEX(batch) ? 2 : 1);
    rows->swap_size = is_swapped ? number_size : 0;
    return true;
}

/* If `count` is -1 it is set, and otherwise it is checked. */
static bool read_integers(PyObject *object, const int64_t **values, int64_t *count)
{
    PyArrayObject *array = (PyArrayObject *)object;
    if (!PyArray_Check(object) || !PyArray_EquivTypenums(PyArray_TYPE(array), NPY_INT64) ||
        !PyArray_ISCARRAY_RO(array) || PyArray_NDIM(array) != 1 ||
        (*count >= 0 && *count != PyArray_DIM(array, 0))) {
        PyErr_SetString(PyExc_TypeError, "expected a contiguous int64 array, one value a row");
        return false;
    }
    *values = PyArray_DATA(array);
    *count = PyArray_DIM(array, 0);
    return true;
}

static bool read_choice(PyObject *indices, PyObject *slots, PyArrayObject *batch, FlChoice *choice)
{
    *choice = (FlChoice){.count = -1, .slot_count = PyArray_DIM(batch, 0)};
    return read_integers(indices, &choice->indices, &choice->count) &&
           (slots == Py_None || read_integers(slots, &choice->slots, &choice->count));
}

static PyObject *run(const FlRows *rows, FlChoice choice, const FlPadding *padding, uint8_t *batch)
{
    FlGatherStatus status;
    Py_BEGIN_ALLOW_THREADS
    status =
        padding ? fl_gather_padded(rows, choice, padding, batch) : fl_gather(rows, choice, batch);
    Py_END_ALLOW_THREADS
    if (status == FL_GATHER_OUT_OF_RANGE)
        return PyErr_Format(PyExc_IndexError, "an index is out of range for %lld rows",
                            (long long)rows->count);
    if (status == FL_GATHER_UNREADABLE)
        return errno ? PyErr_SetFromErrno(PyExc_OSError)
                     : PyErr_Format(PyExc_OSError, "the file has been cut short");
    Py_RETURN_NONE;
}

static PyObject *gather(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *source, *indices, *slots;
    PyArrayObject *batch;
    FlRows rows;
    FlChoice choice;
    if (!PyArg_ParseTuple(args, "OOOO!", &source, &indices, &slots, &PyArray_Type, &batch) ||
        !read_rows(source, batch, 1, &rows) || !read_choice(indices, slots, batch, &choice))
        return NULL;
    return run(&rows, choice, NULL, PyArray_DATA(batch));
}

static PyObject *gather_padded(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *source, *starts, *lengths, *slots;
    PyArrayObject *batch, *mask;
    Py_ssize_t fill_size;
    FlRows rows;
    FlChoice choice;
    FlPadding padding;
    if (!PyArg_ParseTuple(args, "OOOOO!O!y#", &source, &starts, &lengths, &slots, &PyArray_Type,
                          &batch, &PyArray_Type, &mask, &padding.fill, &fill_size) ||
        !read_rows(source, batch, 2, &rows) || !read_choice(starts, slots, batch, &choice) ||
        !read_integers(lengths, &padding.lengths, &choice.count))
        return NULL;
    padding.width = PyArray_DIM(batch, 1);
    padding.fill_size = (size_t)fill_size;
    padding.mask = PyArray_DATA(mask);
    if (fill_size != PyArray_ITEMSIZE(batch) || !is_batch(mask, 2) ||
        PyArray_NBYTES(mask) != choice.slot_count * padding.width) {
        mismatch();
        return NULL;
    }
    return run(&rows, choice, &padding, PyArray_DATA(batch));
}

static PyObject *encode_paths(PyObject *paths)
{
    PyObject *encoded = PyTuple_New(PyTuple_GET_SIZE(paths));
    for (Py_ssize_t i = 0; encoded && i < PyTuple_GET_SIZE(paths); i++) {
        PyObject *path = NULL;
        if (PyUnicode_FSConverter(PyTuple_GET_ITEM(paths, i), (void *)&path))
            PyTuple_SET_ITEM(encoded, i, path);
        else
            Py_CLEAR(encoded);
    }
    return encoded;
}

static PyObject *gather_files(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *paths;
    const uint8_t *header;
    Py_ssize_t header_size;
    PyArrayObject *batch;
    if (!PyArg_ParseTuple(args, "O!y#O!", &PyTuple_Type, &paths, &header, &header_size,
                          &PyArray_Type, &batch))
        return NULL;
    Py_ssize_t count = PyTuple_GET_SIZE(paths), done = 0;
    if (!is_batch(batch, 1) || PyArray_DIM(batch, 0) != count) {
        mismatch();
        return NULL;
    }
    PyObject *encoded = encode_paths(paths);
    if (!encoded)
        return NULL;
    size_t size = size_from_axis(batch, 1);
    uint8_t *to = PyArray_DATA(batch);
    Py_BEGIN_ALLOW_THREADS
    while (done < count && fl_read_after_header(PyBytes_AS_STRING(PyTuple_GET_ITEM(encoded, done)),
                                                header, header_size, to + done * size, size))
        done++;
    Py_END_ALLOW_THREADS
    Py_DECREF(encoded);
    return PyLong_FromSsize_t(done);
}

static PyMethodDef functions[] = {
    {"gather", gather, METH_VARARGS, NULL},
    {"gather_padded", gather_padded, METH_VARARGS, NULL},
    {"gather_files", gather_files, METH_VARARGS, NULL},
    {0},
};

int fl_py_add_gather(PyObject *module)
{
    return PyModule_AddFunctions(module, functions);
}
