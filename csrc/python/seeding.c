/* Seeds the global generators of torch, Python and NumPy, and can put them back after a call. This
 * happens for every batch, however small. fastloader/_adapters/global_generators.py finds where
 * the generators lie. */
#include "python/binding.h"
#include "python/torch_state.h"

/* Python's generator draws under its object's lock. Before 3.13 the GIL stands for that. */
#ifndef Py_BEGIN_CRITICAL_SECTION
#define Py_BEGIN_CRITICAL_SECTION(object) {
#define Py_END_CRITICAL_SECTION() }
#endif

enum { TWISTER_BYTES = 4 * FL_TWISTER_WORDS };

typedef struct PythonTwister {
    int32_t next;
    uint32_t word[FL_TWISTER_WORDS];
} PythonTwister;

typedef struct NumpyTwister {
    uint32_t word[FL_TWISTER_WORDS];
    int32_t next;
} NumpyTwister;

typedef struct NumpySpare {
    int32_t has_normal;
    double normal;
} NumpySpare;

/* The objects are borrowed from the tuple that describes the generators. */
typedef struct Globals {
    PyObject *get_torch, *set_torch, *torch_state; /* torch_state owns `torch`. */
    FlTorchState *torch;
    PyObject *python_generator, *spare_name;
    PythonTwister *python;
    PyObject *lock_numpy, *unlock_numpy; /* Other threads draw from NumPy without the GIL. */
    NumpyTwister *numpy;
    NumpySpare *numpy_spare;
} Globals;

typedef struct Saved {
    PyObject *torch, *python_spare;
    PythonTwister python;
    NumpyTwister numpy;
    NumpySpare numpy_spare;
} Saved;

static void *memory_of(PyObject *view, size_t size)
{
    const Py_buffer *buffer = PyMemoryView_Check(view) ? PyMemoryView_GET_BUFFER(view) : NULL;
    if (buffer && !buffer->readonly && (size_t)buffer->len >= size)
        return buffer->buf;
    PyErr_Format(PyExc_TypeError, "expected a writable memoryview of %zu bytes", size);
    return NULL;
}

static int to_globals(PyObject *parts, void *result)
{
    Globals *globals = result;
    PyObject *torch, *python, *numpy, *numpy_spare;
    if (!PyArg_UnpackTuple(parts, "generators", 11, 11, &globals->get_torch, &globals->set_torch,
                           &globals->torch_state, &torch, &globals->python_generator,
                           &globals->spare_name, &python, &globals->lock_numpy,
                           &globals->unlock_numpy, &numpy, &numpy_spare))
        return 0;
    globals->torch = memory_of(torch, sizeof(FlTorchState));
    globals->python = memory_of(python, sizeof(PythonTwister));
    globals->numpy = memory_of(numpy, sizeof(NumpyTwister));
    globals->numpy_spare = memory_of(numpy_spare, sizeof(NumpySpare));
    return globals->torch && globals->python && globals->numpy && globals->numpy_spare;
}

static bool succeeded(PyObject *result)
{
    Py_XDECREF(result);
    return result != NULL;
}

static void copy_python_twister(PyObject *generator, void *to, const void *from)
{
    (void)generator;
    Py_BEGIN_CRITICAL_SECTION(generator);
    memcpy(to, from, sizeof(PythonTwister));
    Py_END_CRITICAL_SECTION();
}

/* Saved seeds depend on these words, so they never change. */
static bool seed(const Globals *globals, uint64_t key)
{
    if (!succeeded(PyObject_CallNoArgs(globals->lock_numpy)))
        return false;
    fl_keyed_words(key + FL_GENERATOR_NUMPY, globals->numpy->word, TWISTER_BYTES / 8);
    globals->numpy->next = 0;
    *globals->numpy_spare = (NumpySpare){0};
    if (!succeeded(PyObject_CallNoArgs(globals->unlock_numpy)))
        return false;
    Py_BEGIN_CRITICAL_SECTION(globals->python_generator);
    fl_keyed_words(key + FL_GENERATOR_PYTHON, globals->python->word, TWISTER_BYTES / 8);
    globals->python->next = 0;
    Py_END_CRITICAL_SECTION();
    /* manual_seed() uses only 32 bits, so some batches of a long run would draw alike. */
    fl_keyed_words(key + FL_GENERATOR_TORCH, globals->torch->word, FL_TWISTER_WORDS);
    globals->torch->seed = key >> 1; /* Scripts pass torch.initial_seed() on as a signed number. */
    globals->torch->is_seeded = 1;
    globals->torch->next = 1; /* torch refuses a state of which no word has been used. */
    globals->torch->left = FL_TWISTER_WORDS;
    return PyObject_SetAttr(globals->python_generator, globals->spare_name, Py_None) == 0 &&
           succeeded(PyObject_CallOneArg(globals->set_torch, globals->torch_state));
}

static bool restore(const Globals *globals, const Saved *saved)
{
    copy_python_twister(globals->python_generator, globals->python, &saved->python);
    if (PyObject_SetAttr(globals->python_generator, globals->spare_name, saved->python_spare) < 0 ||
        !succeeded(PyObject_CallOneArg(globals->set_torch, saved->torch)) ||
        !succeeded(PyObject_CallNoArgs(globals->lock_numpy)))
        return false;
    *globals->numpy = saved->numpy;
    *globals->numpy_spare = saved->numpy_spare;
    return succeeded(PyObject_CallNoArgs(globals->unlock_numpy));
}

static PyObject *seed_generators(PyObject *Py_UNUSED(module), PyObject *args)
{
    Globals globals;
    unsigned long long key;
    if (!PyArg_ParseTuple(args, "O&K", to_globals, &globals, &key) || !seed(&globals, key))
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *call_seeded(PyObject *Py_UNUSED(module), PyObject *args)
{
    Globals globals;
    unsigned long long key;
    PyObject *function, *argument, *result = NULL;
    if (!PyArg_ParseTuple(args, "O&KOO", to_globals, &globals, &key, &function, &argument))
        return NULL;
    Saved saved;
    copy_python_twister(globals.python_generator, &saved.python, globals.python);
    saved.numpy = *globals.numpy;
    saved.numpy_spare = *globals.numpy_spare;
    saved.torch = PyObject_CallNoArgs(globals.get_torch);
    saved.python_spare =
        saved.torch ? PyObject_GetAttr(globals.python_generator, globals.spare_name) : NULL;
    if (saved.python_spare) {
        if (seed(&globals, key))
            result = PyObject_CallOneArg(function, argument);
        PyObject *type, *error, *traceback;
        PyErr_Fetch(&type, &error, &traceback);
        if (!restore(&globals, &saved))
            Py_CLEAR(result);
        if (type)
            PyErr_Restore(type, error, traceback);
    }
    Py_XDECREF(saved.torch);
    Py_XDECREF(saved.python_spare);
    return result;
}

static PyObject *get_python_twister(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *generator, *view;
    if (!PyArg_UnpackTuple(args, "get_python_twister", 2, 2, &generator, &view))
        return NULL;
    const void *twister = memory_of(view, sizeof(PythonTwister));
    PyObject *state = twister ? PyBytes_FromStringAndSize(NULL, sizeof(PythonTwister)) : NULL;
    if (state)
        copy_python_twister(generator, PyBytes_AS_STRING(state), twister);
    return state;
}

static PyObject *set_python_twister(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *generator, *view, *state;
    if (!PyArg_ParseTuple(args, "OOS", &generator, &view, &state))
        return NULL;
    if (PyBytes_GET_SIZE(state) != sizeof(PythonTwister))
        return PyErr_Format(PyExc_ValueError, "not the state of a Mersenne Twister");
    void *twister = memory_of(view, sizeof(PythonTwister));
    if (!twister)
        return NULL;
    copy_python_twister(generator, twister, PyBytes_AS_STRING(state));
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"get_python_twister", get_python_twister, METH_VARARGS, NULL},
    {"set_python_twister", set_python_twister, METH_VARARGS, NULL},
    {"seed_generators", seed_generators, METH_VARARGS, NULL},
    {"call_seeded", call_seeded, METH_VARARGS, NULL},
    {0},
};

int fl_py_add_seeding(PyObject *module)
{
    return PyModule_AddFunctions(module, functions);
}
