/* Counts the users of the driver's memory, which fastloader/_batch/cuda/pool.py owns. Each Block is
 * one reference, as is each array and each DLPack export; dropping one calls neither Python nor
 * CUDA.
 */
#include "python/binding.h"

typedef struct Block {
    PyObject_HEAD
    FlBlock *block;
} Block;

/* Takes over the reference. */
static PyObject *wrap(PyTypeObject *type, FlBlock *block)
{
    Block *self = block ? (Block *)type->tp_alloc(type, 0) : NULL;
    if (!self) {
        fl_block_release(block);
        return PyErr_NoMemory();
    }
    self->block = block;
    return (PyObject *)self;
}

static PyObject *block_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *address;
    void *data = PyArg_ParseTuple(args, "O", &address) ? PyLong_AsVoidPtr(address) : NULL;
    return PyErr_Occurred() ? NULL : wrap(type, fl_block_over(data));
}

static void block_dealloc(Block *self)
{
    fl_block_release(self->block);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *block_address(Block *self, PyObject *Py_UNUSED(args))
{
    return PyLong_FromVoidPtr(fl_block_data(self->block));
}

static PyObject *block_share(Block *self, PyObject *Py_UNUSED(args))
{
    return wrap(Py_TYPE(self), fl_block_retain(self->block));
}

static PyObject *block_is_shared(Block *self, PyObject *Py_UNUSED(args))
{
    return PyBool_FromLong(fl_block_is_shared(self->block));
}

static PyObject *block_bytes(Block *self, PyObject *args)
{
    npy_intp size;
    if (!PyArg_ParseTuple(args, "n", &size))
        return NULL;
    return fl_py_array_over(self->block, NPY_UINT8, 1, &size);
}

static PyMethodDef methods[] = {
    {"address", FL_METHOD(block_address), METH_NOARGS, NULL},
    {"share", FL_METHOD(block_share), METH_NOARGS, NULL},
    {"is_shared", FL_METHOD(block_is_shared), METH_NOARGS, NULL},
    {"bytes", FL_METHOD(block_bytes), METH_VARARGS, NULL},
    {0},
};

static PyTypeObject block_type = {
    FL_TYPE("CudaBlock", Block),
    .tp_new = block_new,
    .tp_dealloc = (destructor)block_dealloc,
    .tp_methods = methods,
};

int fl_py_to_cuda_block(PyObject *object, void *block)
{
    if (!fl_py_expect(object, &block_type))
        return 0;
    *(FlBlock **)block = ((Block *)object)->block;
    return 1;
}

int fl_py_add_cuda_block(PyObject *module)
{
    return PyModule_AddType(module, &block_type);
}
