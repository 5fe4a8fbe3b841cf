/* Reads and writes a byte through which one process hands shared memory to another. Python's own
 * loads and stores have no order, so on Arm they could overtake those of that memory. */
#include "python/binding.h"

#include <stdatomic.h>

static PyObject *load_flag(PyObject *Py_UNUSED(module), PyObject *memory)
{
    Py_buffer buffer;
    if (PyObject_GetBuffer(memory, &buffer, PyBUF_SIMPLE) < 0)
        return NULL;
    /* It pairs with the release in store_flag. */
    PyObject *value = buffer.len > 0 ? PyLong_FromLong(atomic_load_explicit(
                                           (atomic_uchar *)buffer.buf, memory_order_acquire))
                                     : PyErr_Format(PyExc_IndexError, "the memory is empty");
    PyBuffer_Release(&buffer);
    return value;
}

static PyObject *store_flag(PyObject *Py_UNUSED(module), PyObject *args)
{
    Py_buffer buffer;
    unsigned char value;
    if (!PyArg_ParseTuple(args, "w*b", &buffer, &value))
        return NULL;
    bool is_empty = buffer.len == 0;
    if (!is_empty)
        atomic_store_explicit((atomic_uchar *)buffer.buf, value, memory_order_release);
    PyBuffer_Release(&buffer);
    return is_empty ? PyErr_Format(PyExc_IndexError, "the memory is empty") : Py_NewRef(Py_None);
}

static PyMethodDef functions[] = {
    {"load_flag", load_flag, METH_O, NULL},
    {"store_flag", store_flag, METH_VARARGS, NULL},
    {0},
};

int fl_py_add_flags(PyObject *module)
{
    return PyModule_AddFunctions(module, functions);
}
