/* Scans local shards, and looks samples up in their indexes. */
#include "python/shard_binding.h"

typedef struct Scanner {
    PyObject_HEAD
    FlScanControl control;
} Scanner;

static PyObject *bytes_of(const FlBuffer *buffer)
{
    return PyBytes_FromStringAndSize((const char *)buffer->data, buffer->size);
}

static PyObject *tuple_of(const FlNames *names)
{
    PyObject *tuple = PyTuple_New(names->count);
    for (uint32_t i = 0; tuple && i < names->count; i++) {
        size_t size;
        const char *text = fl_names_text(names, i, &size);
        PyObject *name = fl_py_shard_text(text, size);
        if (name)
            PyTuple_SET_ITEM(tuple, i, name);
        else
            Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *describe_scan(const FlScan *scan)
{
    PyObject *ends = bytes_of(&scan->index.ends);
    PyObject *entries = ends ? bytes_of(&scan->index.entries) : NULL;
    PyObject *fields = entries ? tuple_of(&scan->fields) : NULL;
    PyObject *damage = fields ? fl_py_damage(&scan->damage) : NULL;
    return Py_BuildValue("NNNNK", ends, entries, fields, damage,
                         (unsigned long long)scan->symbolic_links);
}

static PyObject *scan_with(Scanner *self, PyObject *args, FlScanner *scanner)
{
    int file, error;
    unsigned long long size;
    if (!PyArg_ParseTuple(args, "iK", &file, &size))
        return NULL;
    FlScan scan = {0};
    Py_BEGIN_ALLOW_THREADS
    FlInput input = fl_input_of_file(file, size);
    error = scanner(&input, &self->control, &scan);
    fl_input_free(&input);
    Py_END_ALLOW_THREADS
    errno = error;
    PyObject *result = !error            ? describe_scan(&scan)
                       : error == ENOMEM ? PyErr_NoMemory()
                                         : PyErr_SetFromErrno(PyExc_OSError);
    fl_scan_free(&scan);
    return result;
}

static PyObject *scanner_tar(Scanner *self, PyObject *args)
{
    return scan_with(self, args, fl_scan_tar);
}

static PyObject *scanner_tfrecord(Scanner *self, PyObject *args)
{
    return scan_with(self, args, fl_scan_tfrecord);
}

static PyObject *scanner_cancel(Scanner *self, PyObject *Py_UNUSED(args))
{
    atomic_store(&self->control.cancelled, true);
    Py_RETURN_NONE;
}

static PyObject *scanner_bytes_passed(Scanner *self, PyObject *Py_UNUSED(args))
{
    return PyLong_FromUnsignedLongLong(atomic_load(&self->control.bytes));
}

static PyMethodDef scanner_methods[] = {
    {"tar", FL_METHOD(scanner_tar), METH_VARARGS, NULL},
    {"tfrecord", FL_METHOD(scanner_tfrecord), METH_VARARGS, NULL},
    {"cancel", FL_METHOD(scanner_cancel), METH_NOARGS, NULL},
    {"bytes_passed", FL_METHOD(scanner_bytes_passed), METH_NOARGS, NULL},
    {0},
};

static PyTypeObject scanner_type = {
    FL_TYPE("ShardScanner", Scanner),
    .tp_new = PyType_GenericNew,
    .tp_methods = scanner_methods,
};

static FlIndex index_of(PyObject *ends, PyObject *entries)
{
    return (FlIndex){
        .entries = (const uint8_t *)PyBytes_AS_STRING(entries),
        .entries_size = (size_t)PyBytes_GET_SIZE(entries),
        .ends = (const uint8_t *)PyBytes_AS_STRING(ends),
        .count = (size_t)PyBytes_GET_SIZE(ends) / sizeof(uint32_t),
    };
}

static PyObject *raise_malformed(void)
{
    PyErr_SetString(PyExc_ValueError, "the index of a shard is malformed");
    return NULL;
}

static PyObject *narrow_index(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *ends, *entries, *result;
    PyArrayObject *serves;
    unsigned long long needed;
    if (!PyArg_ParseTuple(args, "SSO!K", &ends, &entries, &PyArray_Type, &serves, &needed))
        return NULL;
    if (PyArray_TYPE(serves) != NPY_UINT64 || !PyArray_ISCARRAY_RO(serves)) {
        PyErr_SetString(PyExc_TypeError, "expected a contiguous array of uint64");
        return NULL;
    }
    FlIndex index = index_of(ends, entries);
    size_t names = (size_t)PyArray_SIZE(serves);
    FlIndexWriter writer = {0};
    bool done;
    Py_BEGIN_ALLOW_THREADS
    done = fl_index_narrow(&index, PyArray_DATA(serves), names, needed, &writer);
    Py_END_ALLOW_THREADS
    if (done) {
        PyObject *narrow_ends = bytes_of(&writer.ends);
        result = Py_BuildValue("NN", narrow_ends, narrow_ends ? bytes_of(&writer.entries) : NULL);
    } else {
        result = writer.ends.failed || writer.entries.failed ? PyErr_NoMemory() : raise_malformed();
    }
    fl_index_writer_free(&writer);
    return result;
}

static PyObject *value_of(const FlItem *item, const FlEntry *entry, PyObject *file)
{
    if (item->kind == FL_ITEM_SPAN) {
        FlExtent checked = entry->record.size ? entry->record : (FlExtent){0};
        return Py_BuildValue("OLLLL", file, (long long)item->span.offset,
                             (long long)item->span.size, (long long)checked.offset,
                             (long long)checked.size);
    }
    if (item->kind == FL_ITEM_BYTES)
        return PyBytes_FromStringAndSize((const char *)item->kept, (Py_ssize_t)item->span.size);
    if (!item->kept)
        Py_RETURN_NONE;
    FlInput list = fl_input_of_memory(item->kept, item->span.size);
    FlFeatureKind kind = item->kind == FL_ITEM_FLOATS ? FL_FEATURE_FLOATS : FL_FEATURE_INTEGERS;
    return fl_py_numbers(&list, (FlValues){.kind = kind, .rest = list.held});
}

static PyObject *look_up_sample(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *ends, *entries, *names, *file, *repeated = Py_None;
    Py_ssize_t number;
    if (!PyArg_ParseTuple(args, "SSO!On", &ends, &entries, &PyTuple_Type, &names, &file, &number))
        return NULL;
    FlIndex index = index_of(ends, entries);
    FlEntry entry;
    if (!fl_index_entry(&index, (size_t)number, &entry))
        return raise_malformed();
    PyObject *fields = PyDict_New();
    for (const uint8_t *at = entry.items; fields && at < entry.end;) {
        FlItem item;
        if (!fl_item_read(&at, entry.end, &item) || item.name >= (size_t)PyTuple_GET_SIZE(names)) {
            Py_DECREF(fields);
            return raise_malformed();
        }
        PyObject *name = PyTuple_GET_ITEM(names, item.name);
        if (item.kind == FL_ITEM_REPEATED)
            repeated = name;
        else if (!fl_py_set_item(fields, Py_NewRef(name), value_of(&item, &entry, file)))
            Py_CLEAR(fields);
    }
    if (!fields)
        return NULL;
    return Py_BuildValue("NNOLL", fl_py_shard_text(entry.key, entry.key_size), fields, repeated,
                         (long long)entry.record.offset, (long long)entry.record.size);
}

static PyMethodDef functions[] = {
    {"narrow_index", narrow_index, METH_VARARGS, NULL},
    {"look_up_sample", look_up_sample, METH_VARARGS, NULL},
    {0},
};

int fl_py_add_shard_index(PyObject *module)
{
    if (PyModule_AddFunctions(module, functions) < 0)
        return -1;
    return PyModule_AddType(module, &scanner_type);
}
