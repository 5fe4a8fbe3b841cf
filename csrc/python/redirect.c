/* Redirects the calls of another extension's builtin function, under whatever name it is held.
 *
 * CPython calls a builtin through its `vectorcall` member if that is set. The interpreter has no
 * short cut past that for one that takes a tuple of arguments, or for a static one that takes a
 * single one. */
#include "python/binding.h"

/* It maps each builtin that has ever been redirected to its target, or else to a copy of itself,
 * since another thread may just have read the member that leads here. */
static PyObject *targets;

static PyObject *call_target(PyObject *builtin, PyObject *const *args, size_t count,
                             PyObject *keywords)
{
    /* The interpreter has read the member with no order. This pairs with the store in redirect. */
    (void)__atomic_load_n(&((PyCFunctionObject *)builtin)->vectorcall, __ATOMIC_ACQUIRE);
    PyObject *target = PyObject_GetItem(targets, builtin);
    PyObject *result = target ? PyObject_Vectorcall(target, args, count, keywords) : NULL;
    Py_XDECREF(target);
    return result;
}

static int to_builtin(PyObject *object, void *builtin)
{
    int flags = PyCFunction_CheckExact(object) ? PyCFunction_GET_FLAGS(object) : 0;
    if (!(flags & METH_VARARGS) && flags != (METH_STATIC | METH_O)) {
        PyErr_Format(PyExc_TypeError, "%R is no builtin that can be redirected", object);
        return 0;
    }
    *(PyCFunctionObject **)builtin = (PyCFunctionObject *)object;
    return 1;
}

static PyObject *copy_of(const PyCFunctionObject *builtin)
{
    return PyCFunction_NewEx(builtin->m_ml, builtin->m_self, builtin->m_module);
}

static PyObject *redirect(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyCFunctionObject *builtin;
    PyObject *target;
    if (!PyArg_ParseTuple(args, "O&O", to_builtin, &builtin, &target))
        return NULL;
    PyObject *unchanged = copy_of(builtin);
    if (!unchanged)
        return NULL;
    bool undoes = target == Py_None;
    vectorcallfunc call = undoes ? ((PyCFunctionObject *)unchanged)->vectorcall : call_target;
    bool is_noted = PyDict_SetItem(targets, (PyObject *)builtin, undoes ? unchanged : target) == 0;
    Py_DECREF(unchanged);
    if (!is_noted)
        return NULL;
    __atomic_store_n(&builtin->vectorcall, call, __ATOMIC_RELEASE);
    Py_RETURN_NONE;
}

static PyObject *copy_builtin(PyObject *Py_UNUSED(module), PyObject *object)
{
    PyCFunctionObject *builtin;
    if (!to_builtin(object, &builtin))
        return NULL;
    return copy_of(builtin);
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
