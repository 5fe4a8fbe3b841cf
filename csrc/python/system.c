/* Offers Python the system layer, and a mapping that its own library lacks. */
#include "python/binding.h"

#include <sys/mman.h>

#include "base/system.h"

static const char MAPPING[] = "fastloader.mapping";

/* Holds the GIL: winning it back from busy threads would take far longer than the read. */
static PyObject *task_times(PyObject *Py_UNUSED(module), PyObject *args)
{
    long long task; /* A thread on macOS has an id of 64 bits. */
    if (!PyArg_ParseTuple(args, "L", &task))
        return NULL;
    FlTaskTimes times;
    if (!fl_system()->task_times(task, &times))
        Py_RETURN_NONE;
    return Py_BuildValue("LL", (long long)times.ran_ns, (long long)times.queued_ns);
}

/* The capsule holds the mapping's start, and its end as the context. */
static void unmap(PyObject *capsule)
{
    char *start = PyCapsule_GetPointer(capsule, MAPPING), *end = PyCapsule_GetContext(capsule);
    Py_BEGIN_ALLOW_THREADS
    munmap(start, (size_t)(end - start));
    Py_END_ALLOW_THREADS
}

static PyObject *map_shared(PyObject *Py_UNUSED(module), PyObject *args)
{
    int file;
    if (!PyArg_ParseTuple(args, "i", &file))
        return NULL;
    struct stat status;
    if (fstat(file, &status) != 0)
        return PyErr_SetFromErrno(PyExc_OSError);
    npy_intp size = status.st_size;
    char *start = mmap(NULL, (size_t)size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (start == MAP_FAILED)
        return PyErr_SetFromErrno(PyExc_OSError);
    PyObject *owner = PyCapsule_New(start, MAPPING, unmap);
    if (!owner) {
        munmap(start, (size_t)size);
        return NULL;
    }
    PyCapsule_SetContext(owner, start + size);
    PyObject *array = PyArray_SimpleNewFromData(1, &size, NPY_UINT8, start);
    if (!array)
        Py_DECREF(owner);
    else if (PyArray_SetBaseObject((PyArrayObject *)array, owner) < 0)
        Py_CLEAR(array);
    return array;
}

static PyMethodDef functions[] = {
    {"task_times", task_times, METH_VARARGS, NULL},
    {"map_shared", map_shared, METH_VARARGS, NULL},
    {0},
};

int fl_py_add_system(PyObject *module)
{
    const char *name = fl_system()->name, *wanted = getenv("_FASTLOADER_SYSTEM");
    if (wanted && *wanted && strcmp(wanted, name) != 0) {
        PyErr_Format(PyExc_ValueError, "_FASTLOADER_SYSTEM must be posix or unset, not '%s'",
                     wanted);
        return -1;
    }
    if (PyModule_AddStringConstant(module, "SYSTEM", name) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
