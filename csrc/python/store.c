/* Binds stores, with keys of any bytes. A recipe holds a reference of its own to the one it
 * uses. */
#include "io/store/permissions.h"
#include "python/binding.h"

typedef struct Store {
    PyObject_HEAD
    FlStore *store;
} Store;

static PyObject *store_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *folder, *encoded = NULL;
    unsigned long long disk_bytes, memory_bytes;
    int is_private = false, follows_demand = false;
    if (!PyArg_ParseTuple(args, "OKK|pp", &folder, &disk_bytes, &memory_bytes, &is_private,
                          &follows_demand) ||
        (folder != Py_None && !PyUnicode_FSConverter(folder, &encoded)))
        return NULL;
    FlStoreOptions options = {.folder = encoded ? PyBytes_AS_STRING(encoded) : NULL,
                              disk_bytes,
                              memory_bytes,
                              .is_private = is_private,
                              .follows_demand = follows_demand};
    Store *self = (Store *)type->tp_alloc(type, 0);
    if (self) {
        Py_BEGIN_ALLOW_THREADS
        self->store = fl_store_open(&options);
        Py_END_ALLOW_THREADS
        if (!self->store) {
            Py_CLEAR(self);
            PyErr_NoMemory();
        }
    }
    Py_XDECREF(encoded);
    return (PyObject *)self;
}

static void store_dealloc(Store *self)
{
    fl_store_release(self->store);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *store_get(Store *self, PyObject *args)
{
    const char *key;
    Py_ssize_t key_size;
    if (!PyArg_ParseTuple(args, "y#", &key, &key_size))
        return NULL;
    FlArena arena = {0};
    const char *value;
    size_t size;
    Py_BEGIN_ALLOW_THREADS
    value = fl_store_get(self->store, fl_hash(key, (size_t)key_size, 0), &arena, &size);
    Py_END_ALLOW_THREADS
    PyObject *result =
        value ? PyBytes_FromStringAndSize(value, (Py_ssize_t)size) : Py_NewRef(Py_None);
    fl_arena_free(&arena);
    return result;
}

static PyObject *store_put(Store *self, PyObject *args)
{
    const char *key;
    Py_ssize_t key_size;
    Py_buffer value;
    if (!PyArg_ParseTuple(args, "y#y*", &key, &key_size, &value))
        return NULL;
    bool written;
    Py_BEGIN_ALLOW_THREADS
    written =
        fl_store_put(self->store, fl_hash(key, (size_t)key_size, 0), value.buf, (size_t)value.len);
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&value);
    return PyBool_FromLong(written);
}

static PyObject *store_flush(Store *self, PyObject *Py_UNUSED(args))
{
    Py_BEGIN_ALLOW_THREADS
    fl_store_flush(self->store);
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

static PyObject *store_unsaved(Store *self, PyObject *Py_UNUSED(args))
{
    return PyLong_FromUnsignedLongLong(fl_store_unsaved(self->store));
}

static PyMethodDef store_methods[] = {
    {"get", FL_METHOD(store_get), METH_VARARGS, NULL},
    {"put", FL_METHOD(store_put), METH_VARARGS, NULL},
    {"unsaved", FL_METHOD(store_unsaved), METH_NOARGS, NULL},
    {"flush", FL_METHOD(store_flush), METH_NOARGS, NULL},
    {0},
};

static PyTypeObject store_type = {
    FL_TYPE("Store", Store),
    .tp_new = store_new,
    .tp_dealloc = (destructor)store_dealloc,
    .tp_methods = store_methods,
};

int fl_py_to_store(PyObject *object, void *store)
{
    if (object != Py_None && !fl_py_expect(object, &store_type))
        return 0;
    *(FlStore **)store = object == Py_None ? NULL : ((Store *)object)->store;
    return 1;
}

static PyObject *inspect_folder(PyObject *folder, bool clear)
{
    PyObject *encoded;
    if (!PyUnicode_FSConverter(folder, &encoded))
        return NULL;
    const char *path = PyBytes_AS_STRING(encoded);
    FlStoreUsage usage;
    bool done;
    Py_BEGIN_ALLOW_THREADS
    done = fl_store_measure(path, &usage) && (!clear || fl_store_clear(path));
    Py_END_ALLOW_THREADS
    PyObject *result = done ? Py_BuildValue("KK", (unsigned long long)usage.values,
                                            (unsigned long long)usage.bytes)
                            : PyErr_SetFromErrnoWithFilenameObject(PyExc_OSError, folder);
    Py_DECREF(encoded);
    return result;
}

static PyObject *measure_store(PyObject *Py_UNUSED(module), PyObject *folder)
{
    return inspect_folder(folder, false);
}

static PyObject *clear_store(PyObject *Py_UNUSED(module), PyObject *folder)
{
    return inspect_folder(folder, true);
}

static PyObject *make_store_folder(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *encoded;
    int is_private;
    if (!PyArg_ParseTuple(args, "O&p", PyUnicode_FSConverter, &encoded, &is_private))
        return NULL;
    const char *path = PyBytes_AS_STRING(encoded);
    char failed[PATH_MAX];
    bool made;
    Py_BEGIN_ALLOW_THREADS
    made = fl_store_make_folder(path, is_private, failed);
    Py_END_ALLOW_THREADS
    PyObject *result =
        made ? Py_NewRef(Py_None) : PyErr_SetFromErrnoWithFilename(PyExc_OSError, failed);
    Py_DECREF(encoded);
    return result;
}

static PyMethodDef functions[] = {
    {"make_store_folder", make_store_folder, METH_VARARGS, NULL},
    {"measure_store", measure_store, METH_O, NULL},
    {"clear_store", clear_store, METH_O, NULL},
    {0},
};

int fl_py_add_store(PyObject *module)
{
    if (PyModule_AddFunctions(module, functions) < 0)
        return -1;
    return PyModule_AddType(module, &store_type);
}
