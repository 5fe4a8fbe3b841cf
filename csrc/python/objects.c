/* Holds helpers for Python objects that several parts of the binding need. */
#include "python/binding.h"

#ifdef Py_GIL_DISABLED
#include <pthread.h>

/* ThreadSanitizer sees this kind of lock, unlike the interpreter's own. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void fl_py_lock(void)
{
    pthread_mutex_lock(&lock);
}

void fl_py_unlock(void)
{
    pthread_mutex_unlock(&lock);
}
#endif

bool fl_py_append(PyObject *list, PyObject *item)
{
    bool done = item && PyList_Append(list, item) == 0;
    Py_XDECREF(item);
    return done;
}

bool fl_py_set_item(PyObject *dict, PyObject *key, PyObject *value)
{
    bool done = key && value && PyDict_SetItem(dict, key, value) == 0;
    Py_XDECREF(key);
    Py_XDECREF(value);
    return done;
}

bool fl_py_expect(PyObject *object, PyTypeObject *type)
{
    if (Py_IS_TYPE(object, type))
        return true;
    PyErr_Format(PyExc_TypeError, "expected a %s, not %s", type->tp_name, Py_TYPE(object)->tp_name);
    return false;
}

PyObject *fl_py_next_name(const char **names)
{
    size_t length = strcspn(*names, " ");
    PyObject *name = PyUnicode_FromStringAndSize(*names, (Py_ssize_t)length);
    *names += length + ((*names)[length] == ' ');
    return name;
}
