/* Binds the pool, and makes NumPy arrays over its blocks. */
#include "python/binding.h"

static const char BLOCK_CAPSULE[] = "fastloader.block";

typedef struct Pool {
    PyObject_HEAD
    FlPool *pool;
} Pool;

static void release_block(PyObject *capsule)
{
    fl_block_release(PyCapsule_GetPointer(capsule, BLOCK_CAPSULE));
}

/* Takes over the reference to `descr`. */
static PyObject *array_over(FlBlock *block, PyArray_Descr *descr, int ndim, const npy_intp *shape)
{
    PyObject *array = PyArray_NewFromDescr(&PyArray_Type, descr, ndim, shape, NULL,
                                           fl_block_data(block), NPY_ARRAY_CARRAY, NULL);
    PyObject *owner = array ? PyCapsule_New(block, BLOCK_CAPSULE, release_block) : NULL;
    if (owner)
        fl_block_retain(block);
    if (!owner || PyArray_SetBaseObject((PyArrayObject *)array, owner) < 0)
        Py_CLEAR(array);
    return array;
}

PyObject *fl_py_array_over(FlBlock *block, int type, int ndim, const npy_intp *shape)
{
    return array_over(block, PyArray_DescrFromType(type), ndim, shape);
}

FlBlock *fl_py_block_of(PyArrayObject *array)
{
    PyObject *owner = (PyObject *)array;
    while (owner && PyArray_Check(owner))
        owner = PyArray_BASE((PyArrayObject *)owner);
    if (!owner || !PyCapsule_IsValid(owner, BLOCK_CAPSULE))
        return NULL;
    FlBlock *block = PyCapsule_GetPointer(owner, BLOCK_CAPSULE);
    return fl_block_data(block) == PyArray_DATA(array) ? block : NULL;
}

static PyObject *pool_new(PyTypeObject *type, PyObject *Py_UNUSED(args),
                          PyObject *Py_UNUSED(keywords))
{
    Pool *self = (Pool *)type->tp_alloc(type, 0);
    if (!self)
        return NULL;
    self->pool = fl_pool_new();
    if (!self->pool) {
        Py_DECREF(self);
        return PyErr_NoMemory();
    }
    return (PyObject *)self;
}

static void pool_dealloc(Pool *self)
{
    if (self->pool)
        fl_pool_close(self->pool);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *pool_empty(Pool *self, PyObject *args)
{
    PyArray_Dims shape = {NULL, 0};
    PyArray_Descr *descr = NULL;
    PyObject *array = NULL;
    if (!PyArg_ParseTuple(args, "O&O&", PyArray_IntpConverter, &shape, PyArray_DescrConverter,
                          &descr))
        goto done;
    if (!PyDataType_ISNUMBER(descr)) {
        PyErr_Format(PyExc_TypeError, "pooled arrays hold numbers, not %R", descr);
        goto done;
    }
    size_t size = (size_t)PyDataType_ELSIZE(descr);
    bool fits = true;
    for (int i = 0; i < shape.len; i++)
        fits &= !__builtin_mul_overflow(size, (size_t)shape.ptr[i], &size);
    FlBlock *block = fits ? fl_pool_take(self->pool, size) : NULL;
    if (!block) {
        PyErr_Format(PyExc_MemoryError, "no memory for an array of shape %R",
                     PyTuple_GET_ITEM(args, 0));
        goto done;
    }
    array = array_over(block, descr, shape.len, shape.ptr);
    descr = NULL;
    fl_block_release(block);
done:
    Py_XDECREF(descr);
    PyDimMem_FREE(shape.ptr);
    return array;
}

static PyObject *pool_keep(Pool *self, PyObject *bytes)
{
    size_t count = PyLong_AsSize_t(bytes);
    if (PyErr_Occurred())
        return NULL;
    fl_pool_keep(self->pool, count);
    Py_RETURN_NONE;
}

static PyObject *pool_idle_bytes(Pool *self, PyObject *Py_UNUSED(args))
{
    return PyLong_FromSize_t(fl_pool_idle_bytes(self->pool));
}

static PyMethodDef pool_methods[] = {
    {"empty", FL_METHOD(pool_empty), METH_VARARGS, NULL},
    {"keep", FL_METHOD(pool_keep), METH_O, NULL},
    {"idle_bytes", FL_METHOD(pool_idle_bytes), METH_NOARGS, NULL},
    {0},
};

static PyTypeObject pool_type = {
    FL_TYPE("Pool", Pool),
    .tp_new = pool_new,
    .tp_dealloc = (destructor)pool_dealloc,
    .tp_methods = pool_methods,
};

int fl_py_to_pool(PyObject *object, void *pool)
{
    if (!fl_py_expect(object, &pool_type))
        return 0;
    *(FlPool **)pool = ((Pool *)object)->pool;
    return 1;
}

static PyObject *is_pooled(PyObject *Py_UNUSED(module), PyObject *array)
{
    return PyBool_FromLong(PyArray_Check(array) && fl_py_block_of((PyArrayObject *)array));
}

static PyMethodDef functions[] = {{"is_pooled", is_pooled, METH_O, NULL}, {0}};

int fl_py_add_pool(PyObject *module)
{
    if (PyModule_AddType(module, &pool_type) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
