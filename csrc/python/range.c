/* Reads byte ranges from the tuples that sharded datasets make. */
#include "python/shard_binding.h"

#include "io/descriptors.h"

static bool is_tuple_of(PyObject *object, Py_ssize_t size)
{
    return PyTuple_Check(object) && PyTuple_GET_SIZE(object) == size;
}

static bool read_count(PyObject *tuple, Py_ssize_t item, uint64_t *count)
{
    *count = PyLong_AsUnsignedLongLong(PyTuple_GET_ITEM(tuple, item));
    return *count != UINT64_MAX || !PyErr_Occurred();
}

static bool read_span(PyObject *tuple, Py_ssize_t first, FlExtent *span)
{
    return read_count(tuple, first, &span->offset) && read_count(tuple, first + 1, &span->size);
}

static bool read_time(PyObject *tuple, Py_ssize_t item, int64_t *time)
{
    *time = PyLong_AsLongLong(PyTuple_GET_ITEM(tuple, item));
    return *time != -1 || !PyErr_Occurred();
}

static bool read_stamp(PyObject *file, FlStamp *stamp)
{
    return read_count(file, 1, &stamp->size) && read_time(file, 2, &stamp->modified) &&
           read_time(file, 3, &stamp->changed) && read_count(file, 4, &stamp->inode);
}

bool fl_py_read_range(PyObject *tuple, FlRange *range)
{
    if (!is_tuple_of(tuple, 5) || !is_tuple_of(PyTuple_GET_ITEM(tuple, 0), 5)) {
        PyErr_SetString(PyExc_TypeError, "a range is ((path, file size, modified, changed, inode), "
                                         "offset, size, checked offset, checked size)");
        return false;
    }
    PyObject *file = PyTuple_GET_ITEM(tuple, 0);
    char *path;
    if (PyBytes_AsStringAndSize(PyTuple_GET_ITEM(file, 0), &path, NULL) < 0 ||
        !read_stamp(file, &range->stamp) || !read_span(tuple, 1, &range->wanted) ||
        !read_span(tuple, 3, &range->checked))
        return false;
    range->path = path;
    if (!fl_range_is_valid(range)) {
        PyErr_SetString(PyExc_ValueError, "the range does not lie within its file");
        return false;
    }
    return true;
}

static void raise_unread(const FlRange *range, FlRangeResult result, int error)
{
    PyObject *path = PyUnicode_DecodeFSDefault(range->path);
    if (!path)
        return;
    if (result == FL_RANGE_FAILED) {
        errno = error;
        PyErr_SetFromErrnoWithFilenameObject(PyExc_OSError, path);
    } else if (result == FL_RANGE_CHANGED) {
        PyErr_Format(PyExc_OSError,
                     "%U was changed, replaced or cut short after the dataset was made from it; "
                     "make the dataset again",
                     path);
    } else {
        PyErr_Format(PyExc_OSError, "%U is damaged: the data at offset %llu has a wrong checksum",
                     path, (unsigned long long)range->checked.offset);
    }
    Py_DECREF(path);
}

static PyObject *read_range(PyObject *Py_UNUSED(module), PyObject *tuple)
{
    FlRange range;
    if (!fl_py_read_range(tuple, &range))
        return NULL;
    FlExtent reach = fl_range_reach(&range);
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)reach.size);
    if (!bytes)
        return NULL;
    char *buffer = PyBytes_AS_STRING(bytes);
    FlRangeResult result;
    int error;
    Py_BEGIN_ALLOW_THREADS
    result = fl_read_reach(&range, (uint8_t *)buffer);
    error = errno;
    Py_END_ALLOW_THREADS
    if (result != FL_RANGE_READ) {
        raise_unread(&range, result, error);
        Py_CLEAR(bytes);
    } else if (range.wanted.size != reach.size) {
        Py_SETREF(bytes, PyBytes_FromStringAndSize(buffer + (range.wanted.offset - reach.offset),
                                                   (Py_ssize_t)range.wanted.size));
    }
    return bytes;
}

static PyObject *close_idle_files(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    Py_BEGIN_ALLOW_THREADS
    fl_close_idle_descriptors();
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"read_range", read_range, METH_O, NULL},
    {"close_idle_files", close_idle_files, METH_NOARGS, NULL},
    {0},
};

int fl_py_add_range(PyObject *module)
{
    return PyModule_AddFunctions(module, functions);
}
