/* Binds caches of samples. A recipe keeps its cache alive, and a batch its recipes. */
#include "python/binding.h"

typedef struct Cache {
    PyObject_HEAD
    FlCache *cache;
} Cache;

static PyObject *cache_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *folder, *encoded = NULL;
    unsigned long long budget;
    if (!PyArg_ParseTuple(args, "OK", &folder, &budget) ||
        (folder != Py_None && !PyUnicode_FSConverter(folder, &encoded)))
        return NULL;
    Cache *self = (Cache *)type->tp_alloc(type, 0);
    if (self) {
        self->cache = fl_cache_open(encoded ? PyBytes_AS_STRING(encoded) : NULL, budget);
        if (!self->cache) {
            Py_CLEAR(self);
            PyErr_NoMemory();
        }
    }
    Py_XDECREF(encoded);
    return (PyObject *)self;
}

static void cache_dealloc(Cache *self)
{
    fl_cache_free(self->cache);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *cache_memory_used(Cache *self, PyObject *Py_UNUSED(args))
{
    return PyLong_FromSize_t(fl_cache_memory_used(self->cache));
}

static PyMethodDef cache_methods[] = {
    {"memory_used", FL_METHOD(cache_memory_used), METH_NOARGS, NULL},
    {0},
};

static PyTypeObject cache_type = {
    FL_TYPE("Cache", Cache),
    .tp_new = cache_new,
    .tp_dealloc = (destructor)cache_dealloc,
    .tp_methods = cache_methods,
};

int fl_py_to_cache(PyObject *object, void *cache)
{
    if (!fl_py_expect(object, &cache_type))
        return 0;
    *(FlCache **)cache = ((Cache *)object)->cache;
    return 1;
}

int fl_py_add_cache(PyObject *module)
{
    return PyModule_AddType(module, &cache_type);
}
