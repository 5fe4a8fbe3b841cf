/* Splits a window on a streamed shard into samples. Nothing is remembered between windows: what
 * is not consumed comes again at the front of the next. */
#include "python/shard_binding.h"

#include "io/shard/tfrecord.h"

typedef struct Window {
    PyObject *view;
    FlInput input;
    bool is_final;
    PyObject *samples; /* It is a list. */
    uint64_t consumed;
    FlDamage damage;
} Window;

/* Holds the sample whose members are being gathered. */
typedef struct Run {
    FlTarName key;
    PyObject *fields;   /* It is NULL if there is none. */
    PyObject *repeated; /* It is the name of a field that came twice, or NULL. */
} Run;

static bool open_view(PyObject *object, PyObject **view, FlInput *input)
{
    *view = PyMemoryView_FromObject(object);
    if (!*view)
        return false;
    const Py_buffer *buffer = PyMemoryView_GET_BUFFER(*view);
    if (buffer->ndim != 1 || buffer->itemsize != 1 || !PyBuffer_IsContiguous(buffer, 'C')) {
        PyErr_SetString(PyExc_TypeError, "expected contiguous bytes");
        Py_CLEAR(*view);
        return false;
    }
    *input = fl_input_of_memory(buffer->buf, (size_t)buffer->len);
    return true;
}

static bool end_run(Window *window, Run *run)
{
    if (!run->fields)
        return true;
    PyObject *sample = Py_BuildValue("NOO", fl_py_shard_text(run->key.text, run->key.size),
                                     run->fields, run->repeated ? run->repeated : Py_None);
    Py_CLEAR(run->fields);
    Py_CLEAR(run->repeated);
    return fl_py_append(window->samples, sample);
}

static bool add_member(Window *window, Run *run, const FlTarMember *member, size_t key_size)
{
    const FlTarName *name = &member->name;
    if (!run->fields) {
        run->key.size = key_size;
        memcpy(run->key.text, name->text, key_size);
        run->fields = PyDict_New();
        if (!run->fields)
            return false;
    }
    PyObject *field = fl_py_shard_text(name->text + key_size + 1, name->size - key_size - 1);
    if (!field)
        return false;
    if (!run->repeated && PyDict_GetItemWithError(run->fields, field))
        run->repeated = Py_NewRef(field);
    return fl_py_set_item(run->fields, field,
                          member->kind == FL_TAR_FILE ? fl_py_bytes_in(window->view, member->data)
                                                      : Py_NewRef(Py_None));
}

/* The text is always the same, so that Python shows it once. */
static bool warn_of_links(void)
{
    return PyErr_WarnEx(PyExc_UserWarning,
                        "a streamed tar has symbolic links, which are passed over; "
                        "tar --dereference stores the files instead",
                        1) == 0;
}

static bool gather_runs(Window *window, Run *run)
{
    FlTarMember member;
    for (uint64_t offset = 0;; offset = member.end) {
        FlParse result = fl_tar_read(&window->input, offset, &member);
        size_t key_size = fl_tar_key_size(&member);
        bool continues_run = key_size && key_size == run->key.size &&
                             memcmp(member.name.text, run->key.text, key_size) == 0;
        bool is_last = result == FL_PARSE_BAD || (result != FL_PARSED && window->is_final);
        if ((key_size || is_last) && !continues_run && !end_run(window, run))
            return false;
        if (!run->fields)
            window->consumed = offset;
        if (is_last) {
            fl_damage_note(&window->damage, &window->input, result, member.start);
            window->damage.member = member.name;
            window->consumed = window->input.size;
        }
        if (result != FL_PARSED)
            return true;
        if (member.kind == FL_TAR_SYMBOLIC_LINK && fl_tar_split(&member.name) && !warn_of_links())
            return false;
        if (key_size && !add_member(window, run, &member, key_size))
            return false;
    }
}

static bool split_members(Window *window)
{
    Run run = {0};
    bool done = gather_runs(window, &run);
    Py_XDECREF(run.fields);
    Py_XDECREF(run.repeated);
    return done;
}

static bool split_records(Window *window)
{
    FlInput *input = &window->input;
    FlExtent payload;
    FlParse result;
    while ((result = fl_tfrecord_read(input, window->consumed, &payload)) == FL_PARSED) {
        bool is_sound = fl_checksum_follows(input->data + payload.offset, payload.size);
        PyObject *features =
            is_sound ? fl_py_example(window->view, input, payload) : Py_NewRef(Py_None);
        if (!fl_py_append(window->samples,
                          Py_BuildValue("KNO", (unsigned long long)window->consumed, features,
                                        is_sound ? Py_True : Py_False)))
            return false;
        window->consumed = fl_tfrecord_end(payload);
    }
    if (result == FL_PARSE_BAD || window->is_final) {
        fl_damage_note(&window->damage, input, result, window->consumed);
        window->consumed = input->size;
    }
    return true;
}

static PyObject *split(PyObject *args, bool (*splitter)(Window *))
{
    PyObject *object, *result = NULL;
    int is_final;
    Window window = {0};
    if (!PyArg_ParseTuple(args, "Op", &object, &is_final) ||
        !open_view(object, &window.view, &window.input))
        return NULL;
    window.is_final = is_final;
    window.samples = PyList_New(0);
    if (window.samples && splitter(&window))
        result = Py_BuildValue("KON", (unsigned long long)window.consumed, window.samples,
                               fl_py_damage(&window.damage));
    Py_XDECREF(window.samples);
    Py_DECREF(window.view);
    return result;
}

static PyObject *split_tar(PyObject *Py_UNUSED(module), PyObject *args)
{
    return split(args, split_members);
}

static PyObject *split_tfrecord(PyObject *Py_UNUSED(module), PyObject *args)
{
    return split(args, split_records);
}

static PyObject *parse_example(PyObject *Py_UNUSED(module), PyObject *payload)
{
    PyObject *view;
    FlInput input;
    if (!open_view(payload, &view, &input))
        return NULL;
    PyObject *features = fl_py_example(view, &input, input.held);
    Py_DECREF(view);
    return features;
}

static PyObject *is_tfrecord(PyObject *Py_UNUSED(module), PyObject *args)
{
    const uint8_t *start;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "y#", &start, &size))
        return NULL;
    return PyBool_FromLong(size >= FL_TFRECORD_HEADER_SIZE &&
                           fl_checksum_follows(start, sizeof(uint64_t)));
}

static PyMethodDef functions[] = {
    {"split_tar", split_tar, METH_VARARGS, NULL},
    {"split_tfrecord", split_tfrecord, METH_VARARGS, NULL},
    {"parse_example", parse_example, METH_O, NULL},
    {"is_tfrecord", is_tfrecord, METH_VARARGS, NULL},
    {0},
};

int fl_py_add_shard_window(PyObject *module)
{
    return PyModule_AddFunctions(module, functions);
}
