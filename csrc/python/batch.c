/* Binds batches. Their results are read only once the engine reports that no worker is inside. */
#include "python/binding.h"

#include "cuda/finish.h"
#include "engine/sample.h"

static bool read_output(PyObject *tuple, Py_ssize_t sample_count, FlOutput *output)
{
    int role, dtype, interleaved, packed;
    PyObject *dense;
    FlShape *shape = &output->expected;
    if (!PyTuple_Check(tuple) ||
        !PyArg_ParseTuple(tuple, "iip(iii)Op", &role, &dtype, &interleaved, &shape->channels,
                          &shape->height, &shape->width, &dense, &packed) ||
        role < 0 || role >= FL_ROLES || dtype < 0 || dtype >= FL_DTYPES) {
        PyErr_Format(PyExc_TypeError, "not an output: %R", tuple);
        return false;
    }
    output->role = (FlRole)role;
    output->dtype = (FlDType)dtype;
    output->interleaved = interleaved;
    if (dense == Py_None)
        return true;
    PyArrayObject *array = (PyArrayObject *)dense;
    size_t item_size = fl_output_item_size(output);
    double items = (double)shape->channels * shape->height * shape->width;
    if (packed && role == FL_ROLE_IMAGE) {
        output->packed_size =
            fl_packed_size(shape->channels, shape->height, shape->width, output->dtype);
        item_size = 1;
        items = output->packed_size ? (double)output->packed_size : -1;
    }
    if (!PyArray_Check(dense) || !PyArray_ISCARRAY(array) || !PyArray_ISNUMBER(array) ||
        (size_t)PyArray_ITEMSIZE(array) != item_size ||
        (double)PyArray_SIZE(array) != (double)sample_count * items) {
        PyErr_SetString(PyExc_ValueError,
                        "an output's memory must be a writable, contiguous array of its size");
        return false;
    }
    output->dense = PyArray_DATA(array);
    return true;
}

static bool fill(FlPyBatch *self, PyObject *pool_object, PyObject *outputs, PyObject *records,
                 PyObject *mix)
{
    FlPool *pool;
    Py_ssize_t sample_count = PyTuple_GET_SIZE(records);
    self->owners = Py_BuildValue("[OO]", pool_object, outputs);
    if (!self->owners || !fl_py_to_pool(pool_object, &pool))
        return false;
    if (sample_count <= INT_MAX && PyTuple_GET_SIZE(outputs) <= INT_MAX)
        self->batch = fl_batch_new(pool, (int)sample_count, (int)PyTuple_GET_SIZE(outputs));
    FlBatch *batch = self->batch;
    if (!batch) {
        PyErr_NoMemory();
        return false;
    }
    for (int k = 0; k < batch->output_count; k++)
        if (!read_output(PyTuple_GET_ITEM(outputs, k), sample_count, &batch->outputs[k]))
            return false;
    const FlOutput *first = batch->outputs;
    if (mix != Py_None && batch->output_count > 0 && first->role == FL_ROLE_IMAGE &&
        !first->packed_size && !fl_py_read_mix(mix, first->expected, first->dtype, &batch->mix))
        return false;
    for (int slot = 0; slot < batch->sample_count; slot++) {
        PyObject *record = PyTuple_GET_ITEM(records, slot);
        if (record == Py_None)
            fl_batch_set_state(batch, slot, FL_SAMPLE_FAILED);
        else if (!fl_py_read_record(self, record, &batch->samples[slot].record))
            return false;
    }
    return true;
}

static PyObject *batch_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *pool, *outputs, *list, *mix = Py_None;
    if (!PyArg_ParseTuple(args, "OO!O!|O", &pool, &PyTuple_Type, &outputs, &PyList_Type, &list,
                          &mix))
        return NULL;
    PyObject *records = PySequence_Tuple(list); /* Other code could change the list meanwhile. */
    FlPyBatch *self = records ? (FlPyBatch *)type->tp_alloc(type, 0) : NULL;
    if (self && !fill(self, pool, outputs, records, mix))
        Py_CLEAR(self);
    Py_XDECREF(records);
    return (PyObject *)self;
}

static void batch_dealloc(FlPyBatch *self)
{
    fl_batch_free(self->batch);
    Py_XDECREF(self->owners);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *batch_run(FlPyBatch *self, PyObject *Py_UNUSED(args))
{
    fl_py_lock();
    bool had_started = self->started, draws_in_order = fl_batch_draws_in_order(self->batch);
    self->started |= !draws_in_order;
    fl_py_unlock();
    if (had_started)
        return PyErr_Format(PyExc_RuntimeError, "a batch runs once");
    if (draws_in_order)
        return PyErr_Format(PyExc_RuntimeError, "only an engine draws in order");
    FlBatch *batch = self->batch;
    Py_BEGIN_ALLOW_THREADS
    FlStopwatch watch = fl_stopwatch_start();
    for (int slot = 0; slot < batch->sample_count; slot++)
        if (batch->samples[slot].state == FL_SAMPLE_QUEUED)
            fl_batch_set_state(batch, slot, fl_sample_run(batch, slot, &watch));
    batch->counters = watch.counters;
    Py_END_ALLOW_THREADS
    return PyBool_FromLong(batch->in_state[FL_SAMPLE_DONE] == batch->sample_count);
}

static PyObject *batch_draw_in_order(FlPyBatch *self, PyObject *args)
{
    FlGenerators *before, *after;
    unsigned used;
    int skips;
    if (!PyArg_ParseTuple(args, "O&O&Ip", fl_py_to_generators, &before, fl_py_to_generators, &after,
                          &used, &skips) ||
        PyList_Append(self->owners, args) < 0)
        return NULL;
    fl_py_lock();
    bool is_fresh = !self->started && !fl_batch_draws_in_order(self->batch);
    if (is_fresh)
        fl_draws_order(self->batch, before, after, used, skips);
    fl_py_unlock();
    if (!is_fresh)
        return PyErr_Format(PyExc_RuntimeError, "a batch gets its generators once, before it runs");
    Py_RETURN_NONE;
}

static PyObject *batch_pause_after_draws(FlPyBatch *self, PyObject *Py_UNUSED(args))
{
    fl_draws_pause(self->batch);
    Py_RETURN_NONE;
}

static PyObject *batch_paused(FlPyBatch *self, PyObject *Py_UNUSED(args))
{
    const FlBatch *batch = self->batch;
    int turn = batch->draws.turn;
    if (turn < batch->sample_count && batch->samples[turn].state == FL_SAMPLE_PAUSED)
        return PyLong_FromLong(turn);
    Py_RETURN_NONE;
}

static PyObject *error_of(const FlSample *sample)
{
    if (sample->status == FL_INVALID)
        return PyObject_CallFunction(PyExc_ValueError, "s", sample->message);
    if (sample->status == FL_NO_MEMORY)
        return PyObject_CallFunction(PyExc_MemoryError, "s", "out of memory");
    Py_RETURN_NONE;
}

static PyObject *batch_failures(FlPyBatch *self, PyObject *Py_UNUSED(args))
{
    const FlBatch *batch = self->batch;
    PyObject *failures = PyList_New(0);
    /* Where the turn has stopped, workers may still be reading the samples after it. */
    int end = batch->sample_count;
    if (fl_batch_draws_in_order(batch) && batch->draws.turn < end)
        end = batch->draws.turn + 1;
    for (int slot = 0; failures && slot < end; slot++) {
        if (batch->samples[slot].state != FL_SAMPLE_FAILED)
            continue;
        if (!fl_py_append(failures, Py_BuildValue("iN", slot, error_of(&batch->samples[slot]))))
            Py_CLEAR(failures);
    }
    return failures;
}

static PyObject *array_of(const FlOutput *output, const FlResult *result)
{
    static const int image_types[FL_DTYPES] = {NPY_UINT8, NPY_FLOAT32, NPY_FLOAT16, NPY_UINT16};
    FlShape s = result->shape;
    npy_intp planar[] = {s.channels, s.height, s.width};
    npy_intp interleaved[] = {s.height, s.width, s.channels};
    if (output->role == FL_ROLE_IMAGE)
        return fl_py_array_over(result->block, image_types[output->dtype], 3,
                                output->interleaved ? interleaved : planar);
    return fl_py_array_over(result->block, output->role == FL_ROLE_BOXES ? NPY_FLOAT32 : NPY_INT64,
                            output->role == FL_ROLE_BOX_ORIGIN ? 1 : 2, &planar[1]);
}

static PyObject *batch_ragged(FlPyBatch *self, PyObject *args)
{
    const FlBatch *batch = self->batch;
    int k;
    if (!PyArg_ParseTuple(args, "i", &k))
        return NULL;
    if (k < 0 || k >= batch->output_count)
        return PyErr_Format(PyExc_IndexError, "no output %d", k);
    PyObject *arrays = PyDict_New();
    for (int slot = 0, row = 0; arrays && slot < batch->sample_count; slot++) {
        const FlSample *sample = &batch->samples[slot];
        if (sample->state != FL_SAMPLE_DONE)
            continue;
        if (sample->results[k].block) {
            PyObject *key = PyLong_FromLong(row);
            PyObject *array = key ? array_of(&batch->outputs[k], &sample->results[k]) : NULL;
            if (!fl_py_set_item(arrays, key, array))
                Py_CLEAR(arrays);
        }
        row++;
    }
    return arrays;
}

static bool set_count(PyObject *counts, const char *prefix, const char *name, int64_t value)
{
    char key[64];
    snprintf(key, sizeof key, "%s%s", prefix, name);
    PyObject *number = PyLong_FromLongLong(value);
    bool ok = number && PyDict_SetItemString(counts, key, number) == 0;
    Py_XDECREF(number);
    return ok;
}

static PyObject *batch_counters(FlPyBatch *self, PyObject *Py_UNUSED(args))
{
    static const char *const stage_names[FL_STAGES] = {"read", "decode", "transform", "write"};
    const FlCounters *counters = &self->batch->counters;
    PyObject *counts = PyDict_New();
    bool ok = counts && set_count(counts, "", "bytes_read", counters->bytes_read) &&
              set_count(counts, "ns/", "asleep", self->batch->asleep_ns) &&
              set_count(counts, "ns/", "in_order", counters->in_order_ns) &&
              set_count(counts, "cache/", "hits", counters->cache_hits) &&
              set_count(counts, "cache/", "misses", counters->cache_misses);
    for (int i = 0; ok && i < FL_STAGES; i++)
        ok = set_count(counts, "ns/", stage_names[i], counters->ns[i]);
    for (int i = 0; ok && i < FL_DECODE_PATHS; i++)
        if (counters->decoded[i] > 0)
            ok = set_count(counts, "decoded/", fl_py_decode_path_names[i], counters->decoded[i]);
    if (!ok)
        Py_CLEAR(counts);
    return counts;
}

static PyObject *batch_slower_than(FlPyBatch *self, PyObject *args)
{
    const FlBatch *batch = self->batch;
    long long ns;
    if (!PyArg_ParseTuple(args, "L", &ns))
        return NULL;
    PyObject *slow = PyList_New(0);
    for (int slot = 0; slow && slot < batch->sample_count; slot++) {
        long long spent = batch->samples[slot].ns;
        if (spent > ns && !fl_py_append(slow, Py_BuildValue("Li", spent, slot)))
            Py_CLEAR(slow);
    }
    return slow;
}

static PyMethodDef batch_methods[] = {
    {"run", FL_METHOD(batch_run), METH_NOARGS, NULL},
    {"draw_in_order", FL_METHOD(batch_draw_in_order), METH_VARARGS, NULL},
    {"pause_after_draws", FL_METHOD(batch_pause_after_draws), METH_NOARGS, NULL},
    {"paused", FL_METHOD(batch_paused), METH_NOARGS, NULL},
    {"failures", FL_METHOD(batch_failures), METH_NOARGS, NULL},
    {"ragged", FL_METHOD(batch_ragged), METH_VARARGS, NULL},
    {"counters", FL_METHOD(batch_counters), METH_NOARGS, NULL},
    {"slower_than", FL_METHOD(batch_slower_than), METH_VARARGS, NULL},
    {0},
};

PyTypeObject fl_py_batch_type = {
    FL_TYPE("Batch", FlPyBatch),
    .tp_new = batch_new,
    .tp_dealloc = (destructor)batch_dealloc,
    .tp_methods = batch_methods,
};

int fl_py_add_batch(PyObject *module)
{
    return PyModule_AddType(module, &fl_py_batch_type);
}
