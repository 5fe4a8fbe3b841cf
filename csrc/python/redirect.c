/* Redirects the calls of another extension's builtin function, under whatever name it is held.
 *
 * CPython calls a builtin through its `vectorcall` member if that is set. One that takes its
 * arguments as a tuple leaves the member empty, and the interpreter has no short cut for it. */
#include "python/binding.h"

/* It maps each redirected builtin to its target. The GIL guards it, and the builtins' members. */
static PyObject *targets;

static PyObject *call_target(PyObject *builtin, PyObject *const *args, size_t count,
                             PyObject *keywords)
{
    PyObject *target = PyObject_GetItem(targets, builtin);
    PyObject *result = target ? PyObject_Vectorcall(target, args, count, keywords) : NULL;
    Py_XDECREF(target);
    return result;
}

static int to_builtin(PyObject *object, void *builtin)
{
    if (!PyCFunction_CheckExact(object) || !(PyCFunction_GET_FLAGS(object) & METH_VARARGS)) {
        PyErr_Format(PyExc_TypeError, "%R is no builtin that takes a tuple of arguments", object);
        return 0;
    }
    *(PyCFunctionObject **)builtin = (PyCFunctionObject *)object;
    return 1;
}

static PyObject *redirect(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyCFunctionObject *builtin;
    PyObject *target;
    if (!PyArg_ParseTuple(args, "O&O", to_builtin, &builtin, &target))
        return NULL;
    builtin->vectorcall = NULL;
    if (PyDict_SetItem(targets, (PyObject *)builtin, target) < 0)
        return NULL;
    if (target != Py_None)
        builtin->vectorcall = call_target;
    Py_RETURN_NONE;
}

static PyObject *copy_builtin(PyObject *Py_UNUSED(module), PyObject *object)
{
    PyCFunctionObject *builtin;
    if (!to_builtin(object, &builtin))
        return NULL;
    return PyCFunction_NewEx(builtin->m_ml, builtin->m_self, builtin->m_module);
}

static PyMethodDef functions[] = {
    {"redirect", redirect, METH_VARARGS, NULL},
    {"copy_builtin", copy_builtin, METH_O, NULL},
    {0},
};

int fl_py_add_redirect(PyObject *module)
{
    if (!targets)
        targets = PyDict_New();
    return targets ? PyModule_AddFunctions(module, functions) : -1;
}
