/* A Trace is Python's handle on a vertex of the graph. The binding's lock is the graph's. */
#include "python/binding.h"

#include "engine/graph/computation.h"
#include "engine/source.h"
#include "ops/calls.h"
#include "ops/kernels/color.h"
#include "ops/strided.h"

#include <structmember.h>

typedef struct Trace {
    PyObject_HEAD
    FlVertex *vertex;
    FlCanvas canvas;
} Trace;

static PyTypeObject trace_type;

/* Files and kept pixels live in the module's `trace_pool`, which is never closed. */
static FlPool *pool;

/* Steps are drawn here before they are copied into the graph. The lock guards this memory. */
static _Alignas(FL_SLACK) unsigned char drawing_memory[64 << 10];
static FlArena drawing_arena = {.base = drawing_memory, .capacity = sizeof drawing_memory};

static void unlock_graph(void)
{
    FlVertex *dead = fl_vertex_take_dead();
    fl_py_unlock();
    fl_vertex_free_dead(dead);
}

static void release_vertex(FlVertex *vertex)
{
    fl_py_lock();
    fl_vertex_release(vertex);
    unlock_graph();
}

/* Takes over the reference to `vertex`, where NULL stands for a lack of memory. */
static PyObject *wrap(PyTypeObject *type, FlVertex *vertex)
{
    if (!vertex)
        return PyErr_NoMemory();
    Trace *self = (Trace *)type->tp_alloc(type, 0);
    if (!self) {
        release_vertex(vertex);
        return NULL;
    }
    fl_py_lock();
    vertex->handles++;
    fl_py_unlock();
    self->vertex = vertex;
    self->canvas = vertex->step.out;
    return (PyObject *)self;
}

static void trace_dealloc(Trace *self)
{
    fl_py_lock();
    self->vertex->handles--;
    fl_vertex_release(self->vertex);
    unlock_graph();
    Py_TYPE(self)->tp_free(self);
}

static PyObject *trace_open(PyTypeObject *type, PyObject *args)
{
    Py_buffer file;
    FlDecodeOptions options = {0};
    int narrows_grey, exif;
    long long max_pixels;
    if (!PyArg_ParseTuple(args, "y*O&ppLO&", &file, fl_py_to_color_mode, &options.mode,
                          &narrows_grey, &exif, &max_pixels, fl_py_to_store, &options.jpeg_index))
        return NULL;
    options.exif = exif;
    options.max_pixels = max_pixels;
    FlOpened opened;
    FlStatus status;
    Py_BEGIN_ALLOW_THREADS
    status = fl_origin_open((FlBytes){file.buf, (size_t)file.len}, &options, narrows_grey, pool,
                            &opened);
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&file);
    if (status == FL_DECLINED)
        Py_RETURN_NONE;
    if (status != FL_OK)
        return PyErr_NoMemory();
    return wrap(type, fl_vertex_new_source(opened.canvas, opened.origin, opened.kept));
}

static void release_array(void *array)
{
    Py_DECREF((PyObject *)array);
}

static PyObject *trace_over(PyTypeObject *type, PyObject *array)
{
    FlOrigin origin = {.owner = array, .release_owner = release_array};
    if (!PyArray_Check(array))
        return PyErr_Format(PyExc_TypeError, "expected an array, not %s", Py_TYPE(array)->tp_name);
    if (!fl_py_read_pixels((PyArrayObject *)array, NPY_FLOAT32, &origin.field))
        return NULL;
    Py_INCREF(array);
    const FlPixels *pixels = &origin.field.pixels;
    FlCanvas canvas = {pixels->width, pixels->height, pixels->channels,
                       pixels->depth == 1 ? FL_UINT8 : FL_FLOAT32};
    return wrap(type, fl_vertex_new_source(canvas, origin, (FlKept){0}));
}

static PyObject *trace_plain(PyTypeObject *type, PyObject *args)
{
    FlCanvas canvas = {.dtype = FL_UINT8};
    FlOrigin origin = {0};
    const char *color;
    Py_ssize_t channels;
    if (!PyArg_ParseTuple(args, "iiy#", &canvas.width, &canvas.height, &color, &channels))
        return NULL;
    if (canvas.width < 1 || canvas.width > FL_MAX_SIDE || canvas.height < 1 ||
        canvas.height > FL_MAX_SIDE || (channels != 1 && channels != 3))
        return PyErr_Format(PyExc_ValueError, "not the size and colour of an image: %R", args);
    canvas.channels = (int)channels;
    memcpy(origin.color, color, channels);
    return wrap(type, fl_vertex_new_source(canvas, origin, (FlKept){0}));
}

/* Has Pillow decode a file that the codecs declined after all, and keeps its pixels. */
static bool decode_in_python(Trace *self, FlVertex *source)
{
    static const char *const modes[] = {"RGB", "L", "labels"};
    const FlOrigin *origin = &source->origin;
    PyObject *array = PyObject_CallMethod(
        (PyObject *)self, "_decode_declined", "y#si", origin->field.bytes.data,
        (Py_ssize_t)origin->field.bytes.size, modes[origin->options.mode], origin->options.exif);
    Trace *pixels = array ? (Trace *)trace_over(&trace_type, array) : NULL;
    Py_XDECREF(array);
    if (!pixels)
        return false;
    FlRect whole = fl_whole(source->step.out);
    FlArena arena = {0};
    FlTile tile = {0};
    FlKept kept;
    if (!fl_same_canvas(pixels->canvas, source->step.out)) {
        PyErr_SetString(PyExc_OSError, "Pillow's image does not have the size in its header");
    } else if (fl_pixels_copy(&pixels->vertex->origin.field.pixels, whole, &arena, &tile.image) &&
               fl_keep(&tile, whole, pool, &kept)) {
        fl_py_lock();
        fl_vertex_keep(source, kept);
        unlock_graph();
    } else {
        PyErr_NoMemory();
    }
    fl_arena_free(&arena);
    Py_DECREF(pixels);
    return !PyErr_Occurred();
}

/* Takes a computed image, without the GIL. */
typedef FlStatus Consumer(FlTile tile, void *context, FlArena *arena);

static bool compute(Trace *self, FlVertex *vertex, bool keeps, Consumer *consume, void *context)
{
    FlStatus status;
    do {
        FlComputation computation;
        status = FL_NO_MEMORY;
        fl_py_lock();
        bool has_begun = fl_computation_begin(&computation, vertex, keeps);
        fl_py_unlock();
        if (has_begun) {
            Py_BEGIN_ALLOW_THREADS
            status = fl_computation_run(&computation, pool);
            if (status == FL_OK && consume)
                status = consume(computation.result, context, &computation.scratch->arena);
            Py_END_ALLOW_THREADS
        }
        fl_py_lock();
        FlVertex *declined = computation.declined ? fl_vertex_retain(computation.declined) : NULL;
        fl_computation_end(&computation);
        unlock_graph();
        if (declined) {
            decode_in_python(self, declined);
            release_vertex(declined);
        } else if (status != FL_OK) {
            PyErr_NoMemory();
        }
    } while (status != FL_OK && !PyErr_Occurred());
    return status == FL_OK;
}

/* Computes any of the vertices from which too many steps are waiting already. */
static bool make_room(Trace *self, FlVertex *const *vertices, int count)
{
    for (int i = 0; i < count; i++) {
        fl_py_lock();
        bool has_room = fl_vertex_has_room(vertices[i]);
        fl_py_unlock();
        if (!has_room && !compute(self, vertices[i], true, NULL, NULL))
            return false;
    }
    return true;
}

/* Starts a draw whose first steps stand for these vertices. Its view is the first of them. */
static FlDraw begin_draw(FlVertex *const *sources, int count, FlRandom random, FlTrace *trace)
{
    fl_arena_rewind(&drawing_arena, 0);
    FlSampleShape shape = {.canvas = sources[0]->step.out};
    FlDraw draw = fl_draw_begin(&shape, random, &drawing_arena, trace);
    for (int i = 1; i < count; i++)
        fl_draw_source(&draw, sources[i]->step.out);
    return draw;
}

static bool check_draw(const FlDraw *draw)
{
    if (draw->status == FL_NO_MEMORY)
        PyErr_NoMemory();
    else if (draw->status != FL_OK)
        PyErr_SetString(PyExc_ValueError, draw->trace->message);
    return draw->status == FL_OK;
}

/* Reads a call's numbers, and then its further images or its table. */
static bool read_call(const FlFunction *function, PyObject *const *args, Py_ssize_t count,
                      FlCall *call, FlVertex **operands)
{
    assert(function->operand_count <= FL_MAX_OPERANDS);
    if (count > 0 && PyBytes_Check(args[count - 1])) {
        count--;
        call->data = PyBytes_AS_STRING(args[count]);
        call->data_size = (size_t)PyBytes_GET_SIZE(args[count]);
    }
    if (count != function->arg_count + function->operand_count) {
        PyErr_Format(PyExc_TypeError, "%s takes (%s)", function->name, function->params);
        return false;
    }
    for (int i = 0; i < function->arg_count; i++) {
        call->arg[i] = PyFloat_AsDouble(args[i]);
        if (call->arg[i] == -1 && PyErr_Occurred())
            return false;
    }
    for (; call->operand_count < function->operand_count; call->operand_count++) {
        PyObject *operand = args[function->arg_count + call->operand_count];
        if (!PyObject_TypeCheck(operand, &trace_type))
            return fl_py_expect(operand, &trace_type);
        operands[call->operand_count] = ((Trace *)operand)->vertex;
    }
    return true;
}

static PyObject *trace_call(Trace *self, PyObject *const *args, Py_ssize_t count)
{
    enum { NAME, MATH, ARGS };
    const char *name = count >= ARGS ? PyUnicode_AsUTF8(args[NAME]) : "";
    const FlFunction *function = name ? fl_function_find(name) : NULL;
    if (!function)
        return name ? PyErr_Format(PyExc_LookupError, "no function is named '%s'", name) : NULL;
    long math = PyLong_AsLong(args[MATH]);
    FlVertex *sources[1 + FL_MAX_OPERANDS] = {self->vertex}, *result = NULL;
    FlCall call = {0};
    if (PyErr_Occurred() || !read_call(function, args + ARGS, count - ARGS, &call, sources + 1) ||
        !make_room(self, sources, 1 + call.operand_count))
        return NULL;

    FlTrace trace;
    fl_py_lock();
    FlDraw draw = begin_draw(sources, 1 + call.operand_count, (FlRandom){0}, &trace);
    draw.reference = (FlReference){math == FL_MATH_TENSOR_V1 ? 1 : 2, math != FL_MATH_PILLOW};
    for (int i = 0; draw.status == FL_OK && i < call.operand_count; i++)
        call.operands[i] = (i == 0 ? trace.first : call.operands[i - 1])->next;
    fl_draw_call(&draw, function, &call);
    if (draw.status == FL_OK && !fl_vertex_extend(&trace, sources, 1 + call.operand_count, &result))
        draw.status = FL_NO_MEMORY;
    unlock_graph();
    return check_draw(&draw) ? wrap(Py_TYPE(self), result) : NULL;
}

/* Takes over the references to the vertices. */
static PyObject *wrap_all(PyTypeObject *type, FlVertex **vertices, int count)
{
    PyObject *list = PyList_New(0);
    for (int i = 0; i < count; i++) {
        if (!list)
            release_vertex(vertices[i]);
        else if (!fl_py_append(list, wrap(type, vertices[i])))
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *trace_draw(Trace *self, PyObject *args)
{
    const FlRecipe *recipe;
    FlRandom random;
    if (!PyArg_ParseTuple(args, "O&O&", fl_py_to_recipe, &recipe, fl_py_to_random, &random) ||
        !make_room(self, &self->vertex, 1))
        return NULL;
    FlTrace trace;
    fl_py_lock();
    FlDraw draw = begin_draw(&self->vertex, 1, random, &trace);
    fl_draw_node(&recipe->program, &draw);
    FlVertex **views = draw.status == FL_OK ? calloc(trace.view_count, sizeof(FlVertex *)) : NULL;
    if (draw.status == FL_OK && !(views && fl_vertex_extend(&trace, &self->vertex, 1, views)))
        draw.status = FL_NO_MEMORY;
    unlock_graph();
    PyObject *list = check_draw(&draw) ? wrap_all(Py_TYPE(self), views, trace.view_count) : NULL;
    free(views);
    return list;
}

static bool read_dtype(PyArrayObject *array, FlDType own, FlDType *dtype)
{
    int type = PyArray_TYPE(array);
    *dtype = type == NPY_FLOAT32   ? FL_FLOAT32
             : type == NPY_FLOAT16 ? FL_FLOAT16
             : type == NPY_UINT16  ? FL_BFLOAT16
                                   : FL_UINT8;
    if (own != FL_UINT8)
        return *dtype != FL_UINT8;
    return type == NPY_UINT8 || (PyArray_ISSIGNED(array) && PyArray_ITEMSIZE(array) >= 4);
}

static bool read_target(PyArrayObject *array, FlCanvas canvas, FlStrided *target)
{
    const npy_intp *shape = PyArray_DIMS(array), *strides = PyArray_STRIDES(array);
    if (PyArray_NDIM(array) != 3 || !PyArray_ISBEHAVED(array) || shape[1] != canvas.height ||
        shape[2] != canvas.width || !read_dtype(array, canvas.dtype, &target->dtype))
        return false;
    target->data = PyArray_DATA(array);
    target->channel_stride = strides[0];
    target->row_stride = strides[1];
    target->pixel_stride = strides[2];
    target->size = (int)PyArray_ITEMSIZE(array);
    target->has_padding = canvas.channels == 3 && shape[0] == 4 && target->size == 1 &&
                          strides[0] == 1 && (strides[2] == 4 || canvas.width == 1);
    return shape[0] == canvas.channels || target->has_padding;
}

static FlStatus write_to_target(FlTile tile, void *target, FlArena *arena)
{
    return fl_tile_write(tile, target, arena);
}

static PyObject *trace_write(Trace *self, PyObject *args)
{
    PyArrayObject *array;
    int is_read_next;
    if (!PyArg_ParseTuple(args, "O!p", &PyArray_Type, &array, &is_read_next))
        return NULL;
    FlStrided target = {.is_read_next = is_read_next};
    FlCanvas canvas = self->canvas;
    if (!read_target(array, canvas, &target))
        return PyErr_Format(PyExc_ValueError,
                            "expected a writable array of shape (%d, %d, %d) and of a type that "
                            "holds the image's values",
                            canvas.channels, canvas.height, canvas.width);
    if (!compute(self, self->vertex, false, write_to_target, &target))
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *trace_keep(Trace *self, PyObject *Py_UNUSED(args))
{
    return compute(self, self->vertex, true, NULL, NULL) ? Py_NewRef(Py_None) : NULL;
}

static FlStatus count_levels(FlTile tile, void *context, FlArena *arena)
{
    uint64_t (*counts)[256] = context;
    FlStatus status = fl_tile_settle(&tile, FL_PENDING_MIRROR, arena);
    for (int c = 0; status == FL_OK && c < tile.image.channels; c++)
        fl_histogram(&tile.image, c, counts[c]);
    return status;
}

static PyObject *trace_histogram(Trace *self, PyObject *Py_UNUSED(args))
{
    uint64_t counts[FL_MAX_CHANNELS][256] = {0};
    if (self->canvas.dtype != FL_UINT8)
        return PyErr_Format(PyExc_ValueError, "only uint8 images have a histogram");
    PyObject *list = compute(self, self->vertex, true, count_levels, counts) ? PyList_New(0) : NULL;
    for (int i = 0; list && i < 256 * self->canvas.channels; i++)
        if (!fl_py_append(list, PyLong_FromUnsignedLongLong(counts[i / 256][i % 256])))
            Py_CLEAR(list);
    return list;
}

static PyObject *trace_steps(Trace *self, PyObject *since)
{
    const FlVertex *start =
        PyObject_TypeCheck(since, &trace_type) ? ((Trace *)since)->vertex : NULL;
    PyObject *list = PyList_New(0);
    /* While the lock is free, any vertex may be cut off from its inputs. */
    fl_py_lock();
    FlVertex *vertex = fl_vertex_retain(self->vertex);
    while (list && vertex != start && vertex->input_count > 0) {
        FlVertex *input = fl_vertex_retain(vertex->inputs[0].to);
        const char *name = vertex->step.primitive->name;
        int channels = vertex->step.out.channels;
        fl_vertex_release(vertex);
        vertex = input;
        unlock_graph();
        if (!fl_py_append(list, Py_BuildValue("si", name, channels)))
            Py_CLEAR(list);
        fl_py_lock();
    }
    fl_vertex_release(vertex);
    unlock_graph();
    return list;
}

static PyMethodDef trace_methods[] = {
    {"_open", FL_METHOD(trace_open), METH_VARARGS | METH_CLASS, NULL},
    {"_over", FL_METHOD(trace_over), METH_O | METH_CLASS, NULL},
    {"_plain", FL_METHOD(trace_plain), METH_VARARGS | METH_CLASS, NULL},
    {"_call", FL_METHOD(trace_call), METH_FASTCALL, NULL},
    {"draw", FL_METHOD(trace_draw), METH_VARARGS, NULL},
    {"_write", FL_METHOD(trace_write), METH_VARARGS, NULL},
    {"_keep", FL_METHOD(trace_keep), METH_NOARGS, NULL},
    {"_histogram", FL_METHOD(trace_histogram), METH_NOARGS, NULL},
    {"steps_and_channels", FL_METHOD(trace_steps), METH_O, NULL},
    {0},
};

static PyMemberDef trace_members[] = {
    {"width", T_INT, offsetof(Trace, canvas.width), READONLY, NULL},
    {"height", T_INT, offsetof(Trace, canvas.height), READONLY, NULL},
    {"channels", T_INT, offsetof(Trace, canvas.channels), READONLY, NULL},
    {"_dtype", T_INT, offsetof(Trace, canvas.dtype), READONLY, NULL},
    {0},
};

static PyTypeObject trace_type = {
    FL_TYPE("Trace", Trace),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_dealloc = (destructor)trace_dealloc,
    .tp_methods = trace_methods,
    .tp_members = trace_members,
};

int fl_py_add_graph(PyObject *module)
{
    PyObject *owner = PyObject_CallMethod(module, "Pool", NULL);
    if (!owner || !fl_py_to_pool(owner, &pool) ||
        PyModule_AddObjectRef(module, "trace_pool", owner) < 0)
        return -1;
    return PyModule_AddType(module, &trace_type);
}
