/* Turns what is found in shards into Python objects. */
#include "python/shard_binding.h"

PyObject *fl_py_damage(const FlDamage *damage)
{
    if (!damage->problem)
        Py_RETURN_NONE;
    return Py_BuildValue("sKN", damage->problem, (unsigned long long)damage->offset,
                         fl_py_shard_text(damage->member.text, damage->member.size));
}

static PyObject *copy_of(const void *data, FlExtent span)
{
    return PyBytes_FromStringAndSize((const char *)data + span.offset, (Py_ssize_t)span.size);
}

PyObject *fl_py_bytes_in(PyObject *view, FlExtent span)
{
    if (span.size <= FL_INDEX_MAX_KEPT)
        return copy_of(PyMemoryView_GET_BUFFER(view)->buf, span);
    return PySequence_GetSlice(view, (Py_ssize_t)span.offset,
                               (Py_ssize_t)(span.offset + span.size));
}

/* Returns the count of values, or -1 if they are malformed. */
static npy_intp count_values(FlInput *input, FlValues values)
{
    npy_intp count = 0;
    FlValue value;
    FlParse result;
    while ((result = fl_values_next(input, &values, &value)) == FL_PARSED)
        count++;
    return result == FL_PARSE_END ? count : -1;
}

PyObject *fl_py_numbers(FlInput *input, FlValues values)
{
    npy_intp count = count_values(input, values);
    if (count < 0)
        Py_RETURN_NONE;
    bool are_floats = values.kind == FL_FEATURE_FLOATS;
    FlValue value = {0};
    if (count == 1 && !are_floats) {
        fl_values_next(input, &values, &value);
        return PyLong_FromLongLong((long long)value.number);
    }
    PyArrayObject *array = (PyArrayObject *)PyArray_SimpleNew(count == 1 ? 0 : 1, &count,
                                                              are_floats ? NPY_FLOAT32 : NPY_INT64);
    if (!array)
        return NULL;
    size_t size = are_floats ? sizeof(float) : sizeof(int64_t);
    for (npy_intp i = 0; i < count; i++) {
        fl_values_next(input, &values, &value);
        memcpy(PyArray_BYTES(array) + i * size, &value.number, size);
    }
    return PyArray_Return(array);
}

static PyObject *strings(PyObject *view, FlInput *input, FlValues values)
{
    npy_intp count = count_values(input, values);
    if (count < 0)
        Py_RETURN_NONE;
    FlValue value = {0};
    if (count == 1) {
        fl_values_next(input, &values, &value);
        return fl_py_bytes_in(view, value.string);
    }
    PyObject *list = PyList_New(count);
    for (npy_intp i = 0; list && i < count; i++) {
        fl_values_next(input, &values, &value);
        PyObject *string = copy_of(input->data, value.string);
        if (string)
            PyList_SET_ITEM(list, i, string);
        else
            Py_CLEAR(list);
    }
    return list;
}

PyObject *fl_py_example(PyObject *view, FlInput *input, FlExtent payload)
{
    PyObject *features = PyDict_New();
    FlExample example = {.rest = payload};
    FlFeature feature;
    FlParse result = FL_PARSED;
    while (features && (result = fl_example_next(input, &example, &feature)) == FL_PARSED) {
        PyObject *value = feature.values.kind == FL_FEATURE_STRINGS
                              ? strings(view, input, feature.values)
                              : fl_py_numbers(input, feature.values);
        if (!value || value == Py_None) {
            Py_DECREF(features);
            return value;
        }
        PyObject *name = fl_py_shard_text(input->data + feature.name.offset, feature.name.size);
        if (!fl_py_set_item(features, name, value))
            Py_CLEAR(features);
    }
    if (!features || result == FL_PARSE_END)
        return features;
    Py_DECREF(features);
    Py_RETURN_NONE;
}
