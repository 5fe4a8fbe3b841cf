/* Runs the native codecs on one image, outside any batch. */
#include "python/binding.h"

#include "base/numeric.h"
#include "engine/scratch.h"
#include "engine/source.h"
#include "ops/kernels/emit.h"

const char *const fl_py_decode_path_names[FL_DECODE_PATHS] = {
    [FL_PATH_JPEG_INDEXED] = "jpeg_indexed",
    [FL_PATH_JPEG_FIRST_VISIT] = "jpeg_first_visit",
    [FL_PATH_JPEG] = "jpeg",
    [FL_PATH_LIBJPEG] = "libjpeg",
    [FL_PATH_PNG_INDEXED] = "png_indexed",
    [FL_PATH_PNG_FIRST_VISIT] = "png_first_visit",
    [FL_PATH_PNG] = "png",
    [FL_PATH_WEBP] = "webp",
    [FL_PATH_NPY] = "npy",
};

int fl_py_to_color_mode(PyObject *object, void *mode)
{
    static const char *const names[] = {"RGB", "L", "labels"};
    for (int i = 0; i <= FL_MODE_LABELS && PyUnicode_Check(object); i++) {
        if (PyUnicode_CompareWithASCIIString(object, names[i]) == 0) {
            *(FlColorMode *)mode = (FlColorMode)i;
            return 1;
        }
    }
    PyErr_Format(PyExc_ValueError, "unknown mode %R", object);
    return 0;
}

/* An empty `region` stands for the whole image. */
static FlStatus decode_region(FlSource *source, FlRect region, int shrink, FlStopwatch *watch,
                              FlImage *image)
{
    FlScratch *scratch = fl_scratch();
    if (!scratch)
        return FL_NO_MEMORY;
    source->decoder = scratch->image_decoder;
    FlStatus status = fl_field_load(source->field, &scratch->arena, watch, &source->file);
    if (status == FL_OK)
        status = fl_source_open(source, watch);
    if (status != FL_OK)
        return status;
    int width = fl_divide_up(source->canvas.width, shrink);
    int height = fl_divide_up(source->canvas.height, shrink);
    if (fl_rect_is_empty(region))
        region = (FlRect){0, 0, width, height};
    if ((shrink > 1 && !source->info.can_shrink) || region.x < 0 || region.y < 0 ||
        region.width > width - region.x || region.height > height - region.y)
        return FL_INVALID;
    return fl_source_read(source, region, shrink, &scratch->arena, watch, image);
}

static const char *path_name(const FlStopwatch *watch)
{
    int path = 0;
    while (path < FL_DECODE_PATHS - 1 && watch->counters.decoded[path] == 0)
        path++;
    return fl_py_decode_path_names[path];
}

static PyObject *check(PyObject *Py_UNUSED(module), PyObject *args)
{
    FlField field = {.kind = FL_FIELD_BYTES};
    FlSource source = {.field = &field,
                       .options = {.mode = FL_MODE_RGB, .max_pixels = FL_PY_MAX_PIXELS}};
    Py_ssize_t size;
    int exif;
    if (!PyArg_ParseTuple(args, "y#pO&", &field.bytes.data, &size, &exif, fl_py_to_store,
                          &source.options.jpeg_index))
        return NULL;
    field.bytes.size = (size_t)size;
    source.options.exif = exif;
    FlStopwatch watch = fl_stopwatch_start();
    FlImage pixel = {0};
    FlStatus status;
    Py_BEGIN_ALLOW_THREADS
    status = decode_region(&source, (FlRect){0, 0, 1, 1}, 1, &watch, &pixel);
    Py_END_ALLOW_THREADS
    if (status != FL_OK)
        Py_RETURN_NONE;
    bool is_grey = fl_image_repeats_plane(&pixel);
    return Py_BuildValue("iiNs", source.canvas.width, source.canvas.height,
                         PyBool_FromLong(is_grey), path_name(&watch));
}

static PyObject *decode(PyObject *Py_UNUSED(module), PyObject *args)
{
    FlField field = {.kind = FL_FIELD_BYTES};
    FlSource source = {.field = &field, .options.max_pixels = FL_PY_MAX_PIXELS};
    Py_ssize_t size;
    PyObject *region_object;
    int exif, shrink;
    FlRect region = {0};
    if (!PyArg_ParseTuple(args, "y#O&pOiO&", &field.bytes.data, &size, fl_py_to_color_mode,
                          &source.options.mode, &exif, &region_object, &shrink, fl_py_to_store,
                          &source.options.jpeg_index) ||
        (region_object != Py_None && !PyArg_ParseTuple(region_object, "iiii", &region.x, &region.y,
                                                       &region.width, &region.height)))
        return NULL;
    if (shrink != 1 && shrink != 2 && shrink != 4 && shrink != 8)
        return PyErr_Format(PyExc_ValueError, "shrink must be 1, 2, 4 or 8");
    field.bytes.size = (size_t)size;
    source.options.exif = exif;

    FlStopwatch watch = fl_stopwatch_start();
    FlImage image = {0};
    FlStatus status;
    Py_BEGIN_ALLOW_THREADS
    status = decode_region(&source, region, shrink, &watch, &image);
    Py_END_ALLOW_THREADS
    if (status == FL_DECLINED)
        Py_RETURN_NONE;
    if (status == FL_NO_MEMORY)
        return PyErr_NoMemory();
    if (status == FL_INVALID)
        return PyErr_Format(PyExc_ValueError, "the region or the shrink does not fit the image");

    npy_intp shape[] = {image.channels, image.height, image.width};
    PyObject *array = PyArray_SimpleNew(3, shape, image.depth == 1 ? NPY_UINT8 : NPY_INT32);
    if (!array)
        return NULL;
    uint8_t *data = PyArray_DATA((PyArrayObject *)array);
    if (image.depth == 1)
        fl_emit(&image, NULL, false, (FlEmitTarget){.data = data});
    else
        fl_image_copy(&image, &(FlImage){.plane = {data},
                                         .stride = (ptrdiff_t)image.width * image.depth,
                                         .width = image.width,
                                         .height = image.height,
                                         .channels = 1,
                                         .depth = image.depth});
    return Py_BuildValue("Ns", array, path_name(&watch));
}

static PyObject *formats(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    PyObject *list = PyList_New(0);
    for (const char *const *name = fl_decoder_formats(); list && *name; name++)
        if (!fl_py_append(list, PyUnicode_FromString(*name)))
            Py_CLEAR(list);
    return list;
}

static PyMethodDef functions[] = {
    {"check", check, METH_VARARGS, NULL},
    {"decode", decode, METH_VARARGS, NULL},
    {"formats", formats, METH_NOARGS, NULL},
    {0},
};

int fl_py_add_decode(PyObject *module)
{
    return PyModule_AddFunctions(module, functions);
}
