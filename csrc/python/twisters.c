/* Converts between an FlTwister and the states that torch's and Python's generators give out. This
 * happens at every call of a transform, and takes NumPy several times as long. */
#include "python/binding.h"
#include "python/torch_state.h"

static void *memory_of(PyObject *object, size_t size, size_t alignment)
{
    PyArrayObject *array = (PyArrayObject *)object;
    if (PyArray_Check(object) && PyArray_ISCARRAY(array) && (size_t)PyArray_NBYTES(array) >= size &&
        (uintptr_t)PyArray_DATA(array) % alignment == 0)
        return PyArray_DATA(array);
    PyErr_Format(PyExc_TypeError, "expected a writable, aligned array of %zu bytes", size);
    return NULL;
}

static int to_twister(PyObject *object, void *twister)
{
    return (*(void **)twister = memory_of(object, sizeof(FlTwister), _Alignof(FlTwister))) != NULL;
}

static int to_torch_state(PyObject *object, void *state)
{
    return (*(void **)state = memory_of(object, sizeof(FlTorchState), _Alignof(FlTorchState))) !=
           NULL;
}

static PyObject *read_torch_state(PyObject *Py_UNUSED(module), PyObject *args)
{
    FlTwister *twister;
    FlTorchState *state;
    if (!PyArg_ParseTuple(args, "O&O&", to_twister, &twister, to_torch_state, &state))
        return NULL;
    for (int i = 0; i < FL_TWISTER_WORDS; i++)
        twister->word[i] = (uint32_t)state->word[i];
    twister->next = FL_TWISTER_WORDS + 1 - state->left;
    memcpy(twister->spare_normal, &state->spare_normal, sizeof twister->spare_normal);
    twister->has_spare_normal = state->has_spare_normal;
    Py_RETURN_NONE;
}

static PyObject *write_torch_state(PyObject *Py_UNUSED(module), PyObject *args)
{
    FlTwister *twister;
    FlTorchState *state;
    if (!PyArg_ParseTuple(args, "O&O&", to_twister, &twister, to_torch_state, &state))
        return NULL;
    for (int i = 0; i < FL_TWISTER_WORDS; i++)
        state->word[i] = twister->word[i];
    state->next = twister->next;
    state->left = (int32_t)(FL_TWISTER_WORDS + 1 - twister->next);
    memcpy(&state->spare_normal, twister->spare_normal, sizeof twister->spare_normal);
    state->has_spare_normal = (int32_t)twister->has_spare_normal;
    Py_RETURN_NONE;
}

static PyObject *read_python_state(PyObject *Py_UNUSED(module), PyObject *args)
{
    FlTwister *twister;
    PyObject *words, *spare;
    int version;
    if (!PyArg_ParseTuple(args, "O&(iO!O)", to_twister, &twister, &version, &PyTuple_Type, &words,
                          &spare))
        return NULL;
    if (PyTuple_GET_SIZE(words) != FL_TWISTER_WORDS + 1)
        return PyErr_Format(PyExc_ValueError, "not the state of a Mersenne Twister");
    for (int i = 0; i <= FL_TWISTER_WORDS; i++)
        *(i < FL_TWISTER_WORDS ? &twister->word[i] : &twister->next) =
            (uint32_t)PyLong_AsUnsignedLongMask(PyTuple_GET_ITEM(words, i));
    double value = spare == Py_None ? 0 : PyFloat_AsDouble(spare);
    memcpy(twister->spare_normal, &value, sizeof value);
    twister->has_spare_normal = spare != Py_None;
    if (PyErr_Occurred())
        return NULL;
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"read_torch_state", read_torch_state, METH_VARARGS, NULL},
    {"write_torch_state", write_torch_state, METH_VARARGS, NULL},
    {"read_python_state", read_python_state, METH_VARARGS, NULL},
    {0},
};

int fl_py_add_twisters(PyObject *module)
{
    return PyModule_AddFunctions(module, functions);
}
