/* Describes a trace as plain Python data. */
#include "python/binding.h"

static long index_of(const FlTrace *trace, const FlStep *wanted)
{
    long index = 0;
    for (const FlStep *step = trace->first; step && step != wanted; step = step->next)
        index++;
    return index;
}

/* Takes over `item`, which may be NULL, and clears the list on failure. */
static void append(PyObject **list, PyObject *item)
{
    if (!fl_py_append(*list, item))
        Py_CLEAR(*list);
}

static PyObject *describe_args(const FlStep *step)
{
    PyObject *args = PyDict_New();
    const char *names = step->primitive ? step->primitive->params : "";
    for (int i = 0; args && *names && i < FL_STEP_ARGS; i++) {
        PyObject *name = fl_py_next_name(&names);
        if (!fl_py_set_item(args, name, name ? PyFloat_FromDouble(step->arg[i]) : NULL))
            Py_CLEAR(args);
    }
    return args;
}

static PyObject *describe_step(const FlTrace *trace, const FlStep *step)
{
    PyObject *inputs = PyList_New(0);
    for (int i = -1; inputs && step->input && i < step->other_count; i++)
        append(&inputs, PyLong_FromLong(index_of(trace, i < 0 ? step->input : step->others[i])));
    if (!inputs)
        return NULL;
    return Py_BuildValue("sNNiNN", step->primitive ? step->primitive->name : "source",
                         describe_args(step), inputs, step->reference.version,
                         PyBool_FromLong(step->reference.on_tensor),
                         PyBool_FromLong(step->on_mask));
}

PyObject *fl_py_describe_trace(const FlTrace *trace)
{
    PyObject *steps = PyList_New(0);
    for (const FlStep *step = trace->first; steps && step; step = step->next)
        append(&steps, describe_step(trace, step));
    if (!steps)
        return NULL;
    PyObject *ends = PyList_New(0);
    for (int i = 0; ends && i < trace->view_count; i++)
        append(&ends, PyLong_FromLong(index_of(trace, trace->views[i])));
    if (ends && trace->mask)
        append(&ends, PyLong_FromLong(index_of(trace, trace->mask)));
    return Py_BuildValue("NN", steps, ends);
}
