/* Mixes a batch that the engine did not mix. */
#include "python/binding.h"

bool fl_py_read_mix(PyObject *tuple, FlShape shape, FlDType dtype, FlMix *mix)
{
    int kind;
    FlRect *patch = &mix->patch;
    if (!PyArg_Parse(tuple, "(id(iiii))", &kind, &mix->own_share, &patch->x, &patch->y,
                     &patch->width, &patch->height))
        return false;
    mix->kind = (FlMixKind)kind;
    bool fits = patch->x >= 0 && patch->y >= 0 && patch->width >= 0 && patch->height >= 0 &&
                patch->width <= shape.width - patch->x && patch->height <= shape.height - patch->y;
    if (kind == FL_MIX_BLEND ? dtype != FL_UINT8 : kind == FL_MIX_PATCH && fits)
        return true;
    PyErr_Format(PyExc_ValueError, "these images cannot be mixed by %R", tuple);
    return false;
}

static PyObject *mix(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyArrayObject *array;
    PyObject *tuple;
    int dtype, interleaved;
    if (!PyArg_ParseTuple(args, "O!ipO", &PyArray_Type, &array, &dtype, &interleaved, &tuple))
        return NULL;
    bool is_stack = PyArray_NDIM(array) == 4 && PyArray_ISCARRAY(array) &&
                    PyArray_ISNUMBER(array) && dtype >= 0 && dtype < FL_DTYPES &&
                    (size_t)PyArray_ITEMSIZE(array) == fl_dtype_size((FlDType)dtype);
    for (int i = 0; is_stack && i < 4; i++)
        is_stack = PyArray_DIM(array, i) <= FL_MAX_SIDE;
    if (!is_stack)
        return PyErr_Format(PyExc_ValueError, "expected a contiguous batch of images");
    const npy_intp *size = PyArray_DIMS(array);
    FlShape shape = interleaved ? (FlShape){(int)size[3], (int)size[1], (int)size[2]}
                                : (FlShape){(int)size[1], (int)size[2], (int)size[3]};
    FlMix how;
    if (!fl_py_read_mix(tuple, shape, (FlDType)dtype, &how))
        return NULL;
    FlImageStack images = {PyArray_DATA(array), (int)size[0],   shape.channels, shape.height,
                           shape.width,         (FlDType)dtype, interleaved};
    Py_BEGIN_ALLOW_THREADS
    fl_mix(&how, images);
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {{"mix", mix, METH_VARARGS, NULL}, {0}};

int fl_py_add_mix(PyObject *module)
{
    return PyModule_AddFunctions(module, functions);
}
