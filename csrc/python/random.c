/* Binds keys and permutations. */
#include "python/binding.h"

static void *states_in(PyObject *object, size_t size)
{
    PyArrayObject *states = (PyArrayObject *)object;
    if (PyArray_Check(object) && PyArray_TYPE(states) == NPY_UINT32 && PyArray_ISCARRAY(states) &&
        (size_t)PyArray_NBYTES(states) == size)
        return PyArray_DATA(states);
    PyErr_SetString(PyExc_TypeError, "expected the generators' states");
    return NULL;
}

int fl_py_to_random(PyObject *object, void *random)
{
    if (PyLong_Check(object)) {
        *(FlRandom *)random = (FlRandom){.key = PyLong_AsUnsignedLongLongMask(object)};
        return 1;
    }
    FlTwister *twisters = states_in(object, FL_GENERATORS * sizeof(FlTwister));
    *(FlRandom *)random = (FlRandom){.twisters = twisters};
    return twisters != NULL;
}

int fl_py_to_generators(PyObject *object, void *generators)
{
    return (*(FlGenerators **)generators = states_in(object, sizeof(FlGenerators))) != NULL;
}

static bool fold(uint64_t *key, PyObject *number)
{
    uint64_t value = PyLong_AsUnsignedLongLongMask(number);
    *key = fl_key_with(*key, value);
    return value != UINT64_MAX || !PyErr_Occurred();
}

static PyObject *key(PyObject *Py_UNUSED(module), PyObject *values)
{
    uint64_t result = 0;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(values); i++)
        if (!fold(&result, PyTuple_GET_ITEM(values, i)))
            return NULL;
    return PyLong_FromUnsignedLongLong(result);
}

static PyObject *sample_keys(PyObject *Py_UNUSED(module), PyObject *args)
{
    unsigned long long epoch_key, position, stride;
    PyObject *sequence;
    if (!PyArg_ParseTuple(args, "KKKO", &epoch_key, &position, &stride, &sequence))
        return NULL;
    PyObject *indices = PySequence_Tuple(sequence);
    PyObject *keys = indices ? PyList_New(PyTuple_GET_SIZE(indices)) : NULL;
    for (Py_ssize_t i = 0; keys && i < PyTuple_GET_SIZE(indices); i++) {
        uint64_t result = fl_key_with(fl_key_with(0, epoch_key), position + i * stride);
        PyObject *index = PyTuple_GET_ITEM(indices, i);
        /* A stream's keys are its records, which count as 0. */
        PyObject *item = fold(&result, PyIndex_Check(index) ? index : Py_False)
                             ? PyLong_FromUnsignedLongLong(result)
                             : NULL;
        if (item)
            PyList_SET_ITEM(keys, i, item);
        else
            Py_CLEAR(keys);
    }
    Py_XDECREF(indices);
    return keys;
}

static PyObject *permutation(PyObject *Py_UNUSED(module), PyObject *args)
{
    unsigned long long order_key;
    Py_ssize_t count;
    if (!PyArg_ParseTuple(args, "Kn", &order_key, &count))
        return NULL;
    npy_intp shape = count;
    PyObject *items = PyArray_SimpleNew(1, &shape, NPY_INT64);
    if (items) {
        Py_BEGIN_ALLOW_THREADS
        fl_keyed_permutation(order_key, PyArray_DATA((PyArrayObject *)items), count);
        Py_END_ALLOW_THREADS
    }
    return items;
}

static PyMethodDef functions[] = {
    {"key", key, METH_VARARGS, NULL},
    {"sample_keys", sample_keys, METH_VARARGS, NULL},
    {"permutation", permutation, METH_VARARGS, NULL},
    {0},
};

int fl_py_add_random(PyObject *module)
{
    return PyModule_AddFunctions(module, functions);
}
