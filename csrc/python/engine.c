/* Binds the engine, and keeps each submitted batch alive until no worker can touch it. */
#include "python/binding.h"

#include <unistd.h>

#include "engine/engine.h"

typedef struct Engine {
    PyObject_HEAD
    FlEngine *engine;
    pid_t process; /* The threads run in this process. */
    /* It starts a list, which holds a reference to each batch. A withdrawn one stays while a worker
     * is inside. The binding's lock guards the list. */
    FlPyBatch *submitted;
} Engine;

static int64_t to_ns(double seconds)
{
    return (int64_t)((seconds < 1e6 ? seconds : 1e6) * 1e9);
}

/* Needs the lock. Returns NULL unless the batch is in the list. */
static FlPyBatch *find(const Engine *self, const FlBatch *batch)
{
    FlPyBatch *found = self->submitted;
    while (found && found->batch != batch)
        found = found->next_submitted;
    return found;
}

/* Freeing a batch can run Python, so no engine may have this list, and the lock must be free. */
static void release_all(FlPyBatch *list)
{
    while (list) {
        FlPyBatch *batch = list;
        list = batch->next_submitted;
        Py_DECREF(batch);
    }
}

static bool is_usable(const Engine *self)
{
    if (self->process == getpid())
        return true;
    PyErr_SetString(PyExc_RuntimeError, "this iterator's threads stayed behind when the process "
                                        "forked; call iter() on the loader again");
    return false;
}

static PyObject *engine_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    int workers;
    Py_ssize_t read_ahead_bytes = 0;
    if (!PyArg_ParseTuple(args, "i|n", &workers, &read_ahead_bytes))
        return NULL;
    if (workers < 0 || read_ahead_bytes < 0)
        return PyErr_Format(PyExc_ValueError, "the number of workers or of bytes is negative");
    Engine *self = (Engine *)type->tp_alloc(type, 0);
    if (!self)
        return NULL;
    self->process = getpid();
    self->engine = fl_engine_new(workers, (size_t)read_ahead_bytes);
    if (!self->engine) {
        PyErr_Format(PyExc_RuntimeError, "cannot start %d worker threads: %s", workers,
                     strerror(errno));
        Py_CLEAR(self);
    }
    return (PyObject *)self;
}

static void engine_dealloc(Engine *self)
{
    /* Where a worker is stuck, or a fork cut one short, what it may touch is left allocated. */
    if (!self->engine || (self->process == getpid() && fl_engine_stop(self->engine, to_ns(0.1)))) {
        if (self->engine)
            fl_engine_free(self->engine);
        release_all(self->submitted);
    }
    Py_TYPE(self)->tp_free(self);
}

static PyObject *engine_stop(Engine *self, PyObject *args)
{
    double timeout;
    if (!PyArg_ParseTuple(args, "d", &timeout))
        return NULL;
    bool ended = true;
    if (self->process == getpid()) {
        Py_BEGIN_ALLOW_THREADS
        ended = fl_engine_stop(self->engine, to_ns(timeout));
        Py_END_ALLOW_THREADS
    }
    return PyBool_FromLong(ended);
}

static PyObject *engine_limit(Engine *self, PyObject *args)
{
    int workers;
    if (!PyArg_ParseTuple(args, "i", &workers) || !is_usable(self))
        return NULL;
    fl_engine_limit(self->engine, workers);
    Py_RETURN_NONE;
}

static PyObject *engine_reading(Engine *self, PyObject *Py_UNUSED(args))
{
    if (!is_usable(self))
        return NULL;
    FlReading reading = fl_engine_reading(self->engine);
    return Py_BuildValue("in", reading.threads, (Py_ssize_t)reading.bytes);
}

static PyObject *engine_submit(Engine *self, PyObject *args)
{
    FlPyBatch *batch;
    if (!PyArg_ParseTuple(args, "O!", &fl_py_batch_type, &batch) || !is_usable(self))
        return NULL;
    fl_py_lock();
    bool had_started = batch->started;
    if (!had_started) {
        batch->started = true;
        batch->next_submitted = self->submitted;
        self->submitted = (FlPyBatch *)Py_NewRef(batch);
        fl_engine_submit(self->engine, batch->batch);
    }
    fl_py_unlock();
    if (had_started)
        return PyErr_Format(PyExc_RuntimeError, "a batch runs once");
    Py_RETURN_NONE;
}

/* Needs the lock. Takes the withdrawn batches that all workers have left into a list of their
 * own. */
static FlPyBatch *take_vacated(Engine *self)
{
    FlPyBatch *vacated = NULL;
    for (FlPyBatch **link = &self->submitted; *link;) {
        FlPyBatch *batch = *link;
        if (batch->batch->is_withdrawn && fl_engine_withdraw(self->engine, batch->batch)) {
            *link = batch->next_submitted;
            batch->next_submitted = vacated;
            vacated = batch;
        } else {
            link = &batch->next_submitted;
        }
    }
    return vacated;
}

/* Allocates nothing, since it is how a batch is given up when memory has run out. */
static PyObject *engine_withdraw(Engine *self, PyObject *args)
{
    FlPyBatch *batch;
    if (!PyArg_ParseTuple(args, "O!", &fl_py_batch_type, &batch))
        return NULL;
    if (self->process != getpid())
        Py_RETURN_NONE;
    fl_py_lock();
    if (find(self, batch->batch))
        fl_engine_withdraw(self->engine, batch->batch);
    FlPyBatch *vacated = take_vacated(self);
    fl_py_unlock();
    release_all(vacated);
    Py_RETURN_NONE;
}

static PyObject *engine_wait(Engine *self, PyObject *args)
{
    PyObject *tuple;
    int report_parked;
    double timeout;
    if (!PyArg_ParseTuple(args, "O!pd", &PyTuple_Type, &tuple, &report_parked, &timeout) ||
        !is_usable(self))
        return NULL;
    int count = (int)PyTuple_GET_SIZE(tuple), news;
    FlBatch **batches = PyMem_New(FlBatch *, count);
    if (!batches)
        return PyErr_NoMemory();
    for (int i = 0; i < count; i++) {
        PyObject *item = PyTuple_GET_ITEM(tuple, i);
        if (!Py_IS_TYPE(item, &fl_py_batch_type)) {
            PyMem_Free(batches);
            return PyErr_Format(PyExc_TypeError, "expected batches");
        }
        batches[i] = ((FlPyBatch *)item)->batch;
    }
    Py_BEGIN_ALLOW_THREADS
    news = fl_engine_wait(self->engine, batches, count, report_parked, to_ns(timeout));
    Py_END_ALLOW_THREADS
    PyMem_Free(batches);
    return PyLong_FromLong(news);
}

static PyObject *engine_wait_for_parked(Engine *self, PyObject *Py_UNUSED(args))
{
    if (!is_usable(self))
        return NULL;
    bool running;
    Py_BEGIN_ALLOW_THREADS
    running = fl_engine_wait_for_parked(self->engine);
    Py_END_ALLOW_THREADS
    return PyBool_FromLong(running);
}

static PyObject *engine_take_parked(Engine *self, PyObject *Py_UNUSED(args))
{
    if (!is_usable(self))
        return NULL;
    int slot = 0;
    fl_py_lock(); /* No other thread may withdraw the batch before it has this reference. */
    FlPyBatch *batch = find(self, fl_engine_take_parked(self->engine, &slot));
    Py_XINCREF(batch);
    fl_py_unlock();
    return batch ? Py_BuildValue("Ni", batch, slot) : Py_NewRef(Py_None);
}

static PyObject *settle(Engine *self, PyObject *args, FlSampleState state)
{
    FlPyBatch *batch;
    int slot;
    PyObject *tuple = NULL;
    FlRecord record;
    const char *format = state == FL_SAMPLE_QUEUED ? "O!iO" : "O!i";
    if (!PyArg_ParseTuple(args, format, &fl_py_batch_type, &batch, &slot, &tuple) ||
        !is_usable(self) || (tuple && !fl_py_read_record(batch, tuple, &record)))
        return NULL;
    if (slot < 0 || slot >= batch->batch->sample_count ||
        !fl_engine_settle(self->engine, batch->batch, slot, state, tuple ? &record : NULL))
        return PyErr_Format(PyExc_RuntimeError, "sample %d is not waiting for Python", slot);
    Py_RETURN_NONE;
}

static PyObject *engine_resubmit(Engine *self, PyObject *args)
{
    return settle(self, args, FL_SAMPLE_QUEUED);
}

static PyObject *engine_fail(Engine *self, PyObject *args)
{
    return settle(self, args, FL_SAMPLE_FAILED);
}

static PyObject *engine_drop(Engine *self, PyObject *args)
{
    return settle(self, args, FL_SAMPLE_DROPPED);
}

static PyObject *engine_go_on(Engine *self, PyObject *args)
{
    FlPyBatch *batch;
    FlGenerators *generators;
    int has_failed;
    if (!PyArg_ParseTuple(args, "O!O&p", &fl_py_batch_type, &batch, fl_py_to_generators,
                          &generators, &has_failed) ||
        !is_usable(self))
        return NULL;
    if (!fl_engine_go_on(self->engine, batch->batch, generators->twisters, has_failed))
        return PyErr_Format(PyExc_RuntimeError, "the batch is not paused");
    Py_RETURN_NONE;
}

static PyObject *engine_end_draws(Engine *self, PyObject *args)
{
    FlGenerators *generators;
    if (!PyArg_ParseTuple(args, "O&", fl_py_to_generators, &generators) || !is_usable(self))
        return NULL;
    fl_engine_end_draws(self->engine, generators);
    Py_RETURN_NONE;
}

static PyMethodDef engine_methods[] = {
    {"stop", FL_METHOD(engine_stop), METH_VARARGS, NULL},
    {"limit", FL_METHOD(engine_limit), METH_VARARGS, NULL},
    {"reading", FL_METHOD(engine_reading), METH_NOARGS, NULL},
    {"submit", FL_METHOD(engine_submit), METH_VARARGS, NULL},
    {"withdraw", FL_METHOD(engine_withdraw), METH_VARARGS, NULL},
    {"wait", FL_METHOD(engine_wait), METH_VARARGS, NULL},
    {"wait_for_parked", FL_METHOD(engine_wait_for_parked), METH_NOARGS, NULL},
    {"take_parked", FL_METHOD(engine_take_parked), METH_NOARGS, NULL},
    {"resubmit", FL_METHOD(engine_resubmit), METH_VARARGS, NULL},
    {"fail", FL_METHOD(engine_fail), METH_VARARGS, NULL},
    {"drop", FL_METHOD(engine_drop), METH_VARARGS, NULL},
    {"go_on", FL_METHOD(engine_go_on), METH_VARARGS, NULL},
    {"end_draws", FL_METHOD(engine_end_draws), METH_VARARGS, NULL},
    {0},
};

static PyTypeObject engine_type = {
    FL_TYPE("Engine", Engine),
    .tp_new = engine_new,
    .tp_dealloc = (destructor)engine_dealloc,
    .tp_methods = engine_methods,
};

int fl_py_add_engine(PyObject *module)
{
    if (PyModule_AddIntConstant(module, "TIMED_OUT", FL_WAIT_TIMED_OUT) < 0 ||
        PyModule_AddIntConstant(module, "PARKED", FL_WAIT_PARKED) < 0)
        return -1;
    return PyModule_AddType(module, &engine_type);
}
