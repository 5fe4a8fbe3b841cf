/* Binds recipes. A recipe is a program, built from Python's tree of nodes, and how to decode for
 * it. */
#include "python/binding.h"

#include "engine/cache/key.h"
#include "engine/scratch.h"

/* Drawing recurses on the workers' stacks. */
enum { MAX_NESTING = 64 };

typedef struct Recipe {
    PyObject_HEAD
    FlRecipe recipe; /* It owns its program, and a reference to its store. */
    PyObject *cache; /* It keeps `recipe.cache` alive. */
} Recipe;

static bool read_args(FlNode *node, PyObject *args)
{
    int count = 0;
    for (const char *names = node->op->params; *names && count < FL_NODE_ARGS; count++) {
        PyObject *name = fl_py_next_name(&names);
        PyObject *value = name ? PyObject_GetItem(args, name) : NULL;
        Py_XDECREF(name);
        if (!value)
            return false;
        node->arg[count] = PyFloat_AsDouble(value);
        Py_DECREF(value);
        if (PyErr_Occurred())
            return false;
    }
    if (count != PyDict_GET_SIZE(args))
        PyErr_Format(PyExc_TypeError, "%s takes (%s), not %R", node->op->name, node->op->params,
                     args);
    return !PyErr_Occurred();
}

static bool read_node(FlNode *node, PyObject *tuple, int nesting)
{
    const char *name;
    PyObject *args, *list, *children;
    int on_tensor;
    if (!PyArg_ParseTuple(tuple, "sO!O!O!ip", &name, &PyDict_Type, &args, &PyTuple_Type, &list,
                          &PyTuple_Type, &children, &node->reference.version, &on_tensor))
        return false;
    node->reference.on_tensor = on_tensor;
    node->op = fl_op_find(name);
    if (!node->op || nesting > MAX_NESTING) {
        PyErr_Format(PyExc_ValueError, node->op ? "%s is nested too deeply" : "no operation %s",
                     name);
        return false;
    }
    node->list = calloc(PyTuple_GET_SIZE(list) + 1, sizeof *node->list);
    node->children = calloc(PyTuple_GET_SIZE(children) + 1, sizeof *node->children);
    if (!node->list || !node->children) {
        PyErr_NoMemory();
        return false;
    }
    node->list_length = (int)PyTuple_GET_SIZE(list);
    node->child_count = (int)PyTuple_GET_SIZE(children);
    for (int i = 0; i < node->list_length && !PyErr_Occurred(); i++)
        node->list[i] = PyFloat_AsDouble(PyTuple_GET_ITEM(list, i));
    bool ok = !PyErr_Occurred() && read_args(node, args);
    for (int i = 0; ok && i < node->child_count; i++)
        ok = read_node(&node->children[i], PyTuple_GET_ITEM(children, i), nesting + 1);
    return ok;
}

static PyObject *recipe_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"program",    "mode",       "exif",          "draft",
                            "max_pixels", "jpeg_index", "scales_16_bit", NULL};
    PyObject *program;
    FlDecodeOptions decode = {0};
    int exif, draft, scales_16_bit = false;
    long long max_pixels;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!O&ppLO&|p", names, &PyTuple_Type, &program,
                                     fl_py_to_color_mode, &decode.mode, &exif, &draft, &max_pixels,
                                     fl_py_to_store, &decode.jpeg_index, &scales_16_bit))
        return NULL;
    Recipe *self = (Recipe *)type->tp_alloc(type, 0);
    if (!self)
        return NULL;
    decode.exif = exif;
    decode.scales_16_bit = scales_16_bit;
    decode.max_pixels = max_pixels;
    if (decode.jpeg_index)
        fl_store_retain(decode.jpeg_index);
    self->recipe = (FlRecipe){.decode = decode, .draft = draft};
    if (!read_node(&self->recipe.program, program, 0)) {
        Py_DECREF(self);
        return NULL;
    }
    fl_program_number(&self->recipe.program);
    return (PyObject *)self;
}

static void recipe_dealloc(Recipe *self)
{
    fl_node_clear(&self->recipe.program);
    fl_store_release(self->recipe.decode.jpeg_index);
    Py_XDECREF(self->cache);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *needed_region(FlTrace *trace)
{
    fl_trace_map_regions(trace);
    FlRect region = trace->image_source->needed;
    return Py_BuildValue("iiii", region.x, region.y, region.width, region.height);
}

static PyObject *recipe_draw(Recipe *self, PyObject *args)
{
    FlRandom random;
    FlSampleShape shape = {0};
    FlCanvas *canvas = &shape.canvas;
    PyObject *boxes;
    int is_float, has_mask, describe;
    if (!PyArg_ParseTuple(args, "O&(iii)ppOp", fl_py_to_random, &random, &canvas->height,
                          &canvas->width, &canvas->channels, &is_float, &has_mask, &boxes,
                          &describe) ||
        !fl_py_read_boxes(boxes, &shape.boxes, &shape.box_count))
        return NULL;
    if (canvas->width < 1 || canvas->width > FL_MAX_SIDE || canvas->height < 1 ||
        canvas->height > FL_MAX_SIDE || (canvas->channels != 1 && canvas->channels != 3))
        return PyErr_Format(PyExc_ValueError, "not the shape of an image: %R",
                            PyTuple_GET_ITEM(args, 1));
    canvas->dtype = is_float ? FL_FLOAT32 : FL_UINT8;
    shape.has_mask = has_mask;

    /* Describing runs Python, which may reach a transform and so reset the thread's arena. */
    FlArena own = {0};
    FlScratch *scratch = describe ? NULL : fl_scratch();
    FlArena *arena = scratch ? &scratch->arena : &own;
    FlTrace trace;
    FlStatus status = fl_program_draw(&self->recipe.program, &shape, random, arena, &trace);
    PyObject *result = NULL;
    if (status == FL_NO_MEMORY)
        PyErr_NoMemory();
    else if (status != FL_OK)
        PyErr_SetString(PyExc_ValueError, trace.message);
    else
        result = describe ? fl_py_describe_trace(&trace) : needed_region(&trace);
    fl_arena_free(&own);
    return result;
}

static PyObject *recipe_head_length(Recipe *self, PyObject *Py_UNUSED(args))
{
    return PyLong_FromLong(self->recipe.program.head_length);
}

static PyObject *recipe_cache_key(Recipe *self, PyObject *args)
{
    const char *settings;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "y#", &settings, &size))
        return NULL;
    FlHash key = fl_recipe_key(&self->recipe, settings, (size_t)size);
    return PyBytes_FromStringAndSize((const char *)&key, sizeof key);
}

static PyObject *recipe_use_cache(Recipe *self, PyObject *args)
{
    FlCache *cache;
    const char *key;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "O&y#", fl_py_to_cache, &cache, &key, &size))
        return NULL;
    fl_py_lock();
    bool takes_it = !self->cache && !self->recipe.draft && size == sizeof(FlHash);
    if (takes_it) {
        self->cache = Py_NewRef(PyTuple_GET_ITEM(args, 0));
        self->recipe.cache = cache;
        memcpy(&self->recipe.cache_key, key, sizeof(FlHash));
    }
    fl_py_unlock();
    if (!takes_it)
        return PyErr_Format(PyExc_ValueError, "an exact recipe takes one cache, and its own key");
    Py_RETURN_NONE;
}

static PyObject *recipe_draw_one_key(Recipe *self, PyObject *Py_UNUSED(args))
{
    self->recipe.draws_one_key = true;
    Py_RETURN_NONE;
}

static PyMethodDef recipe_methods[] = {
    {"draw_one_key", FL_METHOD(recipe_draw_one_key), METH_NOARGS, NULL},
    {"draw", FL_METHOD(recipe_draw), METH_VARARGS, NULL},
    {"head_length", FL_METHOD(recipe_head_length), METH_NOARGS, NULL},
    {"cache_key", FL_METHOD(recipe_cache_key), METH_VARARGS, NULL},
    {"use_cache", FL_METHOD(recipe_use_cache), METH_VARARGS, NULL},
    {0},
};

static PyTypeObject recipe_type = {
    FL_TYPE("Recipe", Recipe),
    .tp_new = recipe_new,
    .tp_dealloc = (destructor)recipe_dealloc,
    .tp_methods = recipe_methods,
};

int fl_py_to_recipe(PyObject *object, void *recipe)
{
    if (!fl_py_expect(object, &recipe_type))
        return 0;
    *(const FlRecipe **)recipe = &((Recipe *)object)->recipe;
    return 1;
}

int fl_py_add_recipe(PyObject *module)
{
    return PyModule_AddType(module, &recipe_type);
}
