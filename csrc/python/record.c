/* Reads records from the tuples that feeds make. */
#include "python/shard_binding.h"

static bool read_path(FlPyBatch *batch, PyObject *text, FlField *field)
{
    const char *path;
    Py_ssize_t length;
    if (PyUnicode_IS_COMPACT_ASCII(text)) {
        path = PyUnicode_AsUTF8AndSize(text, &length);
    } else {
        PyObject *encoded = PyUnicode_EncodeFSDefault(text);
        if (encoded && PyList_Append(batch->owners, encoded) < 0) {
            Py_DECREF(encoded);
            return false;
        }
        PyErr_Clear();
        path = encoded ? PyBytes_AS_STRING(encoded) : NULL;
        length = encoded ? PyBytes_GET_SIZE(encoded) : 0;
        Py_XDECREF(encoded);
    }
    /* A name that no file can have is declined like a missing file; Python then says why. */
    bool is_name = path && strlen(path) == (size_t)length;
    *field = (FlField){.kind = FL_FIELD_FILE, .path = is_name ? path : ""};
    return true;
}

bool fl_py_read_pixels(PyArrayObject *array, int wide_type, FlField *field)
{
    const npy_intp *shape = PyArray_DIMS(array), *strides = PyArray_STRIDES(array);
    int type = PyArray_TYPE(array);
    if ((type != NPY_UINT8 && type != wide_type) || !PyArray_ISNOTSWAPPED(array) ||
        PyArray_NDIM(array) != 3 || (shape[2] != 1 && shape[2] != 3) || shape[0] < 1 ||
        shape[0] > FL_MAX_SIDE || shape[1] < 1 || shape[1] > FL_MAX_SIDE) {
        PyErr_SetString(PyExc_ValueError, "pixels must be a non-empty array of shape (height, "
                                          "width, 1 or 3) and a supported type");
        return false;
    }
    field->kind = FL_FIELD_PIXELS;
    field->pixels = (FlPixels){
        .data = PyArray_DATA(array),
        .height = (int)shape[0],
        .width = (int)shape[1],
        .channels = (int)shape[2],
        .depth = (int)PyArray_ITEMSIZE(array),
        .row_stride = strides[0],
        .pixel_stride = strides[1],
        .channel_stride = strides[2],
    };
    return true;
}

/* Takes a view of its own, since the feed's may be released while a worker reads. */
static bool read_view(FlPyBatch *batch, PyObject *object, FlField *field)
{
    PyObject *view = PyMemoryView_GetContiguous(object, PyBUF_READ, 'C');
    bool is_kept = view && PyList_Append(batch->owners, view) == 0;
    if (is_kept) {
        const Py_buffer *buffer = PyMemoryView_GET_BUFFER(view);
        *field = (FlField){FL_FIELD_BYTES, .bytes = {buffer->buf, (size_t)buffer->len, true}};
    }
    Py_XDECREF(view);
    return is_kept;
}

static bool read_field(FlPyBatch *batch, PyObject *object, int wide_type, FlField *field)
{
    if (PyUnicode_Check(object))
        return read_path(batch, object, field);
    if (PyArray_Check(object))
        return fl_py_read_pixels((PyArrayObject *)object, wide_type, field);
    if (PyTuple_Check(object)) {
        field->kind = FL_FIELD_RANGE;
        return fl_py_read_range(object, &field->range);
    }
    if (PyMemoryView_Check(object))
        return read_view(batch, object, field);
    if (!PyBytes_Check(object)) {
        PyErr_Format(PyExc_TypeError, "a field is a path, a range, bytes or an array, not %s",
                     Py_TYPE(object)->tp_name);
        return false;
    }
    field->kind = FL_FIELD_BYTES;
    field->bytes.data = (const uint8_t *)PyBytes_AS_STRING(object);
    field->bytes.size = (size_t)PyBytes_GET_SIZE(object);
    return true;
}

bool fl_py_read_boxes(PyObject *object, const float **boxes, int *count)
{
    PyArrayObject *array = (PyArrayObject *)object;
    if (object == Py_None)
        return true;
    if (!PyArray_Check(object) || PyArray_TYPE(array) != NPY_FLOAT32 ||
        !PyArray_ISCARRAY_RO(array) || PyArray_NDIM(array) != 2 || PyArray_DIM(array, 1) != 4 ||
        PyArray_DIM(array, 0) > 1 << 24) {
        PyErr_SetString(PyExc_TypeError,
                        "boxes must be a contiguous float32 array of shape (n, 4)");
        return false;
    }
    *boxes = PyArray_DATA(array);
    *count = (int)PyArray_DIM(array, 0);
    return true;
}

bool fl_py_read_record(FlPyBatch *batch, PyObject *tuple, FlRecord *record)
{
    enum { RECIPE, RANDOM, IMAGE, MASK, BOXES, ITEMS };
    if (!PyTuple_Check(tuple) || PyTuple_GET_SIZE(tuple) != ITEMS) {
        PyErr_SetString(PyExc_TypeError, "a record is (recipe, random, image, mask, boxes)");
        return false;
    }
    *record = (FlRecord){0};
    PyObject *mask = PyTuple_GET_ITEM(tuple, MASK);
    return PyList_Append(batch->owners, tuple) == 0 &&
           fl_py_to_recipe(PyTuple_GET_ITEM(tuple, RECIPE), &record->recipe) &&
           fl_py_to_random(PyTuple_GET_ITEM(tuple, RANDOM), &record->random) &&
           read_field(batch, PyTuple_GET_ITEM(tuple, IMAGE), NPY_FLOAT32, &record->image) &&
           (mask == Py_None || read_field(batch, mask, NPY_INT32, &record->mask)) &&
           fl_py_read_boxes(PyTuple_GET_ITEM(tuple, BOXES), &record->boxes, &record->box_count);
}
