/* Runs the seeking decoder alone, for libraries that return all of libjpeg-turbo's pixels. */
#include "python/binding.h"

#include "base/numeric.h"
#include "codec/orientation.h"
#include "engine/scratch.h"
#include "engine/source.h"
#include "ops/kernels/emit.h"

typedef struct Request {
    FlField file;
    int channels; /* It is 1 for the luma alone, 3 for colour, or 0 for as many as are stored. */
    int shrink, orientation;
    FlStore *store;
} Request;

static FlStatus read_whole(const Request *request, FlImage *image)
{
    FlScratch *scratch = fl_scratch();
    if (scratch && !scratch->seeker)
        scratch->seeker = fl_jpeg_seeker_new();
    if (!scratch || !scratch->seeker)
        return FL_NO_MEMORY;
    FlStopwatch watch = {0};
    FlBytes file = {0};
    int width = 0, height = 0;
    FlStatus status = fl_field_load(&request->file, &scratch->arena, &watch, &file);
    if (status == FL_OK)
        status = fl_jpeg_seeker_probe(scratch->seeker, file.data, file.size, &width, &height);
    if (status != FL_OK)
        return status;
    if ((int64_t)width * height > FL_PY_MAX_PIXELS)
        return FL_DECLINED;

    if (request->channels == 1)
        fl_jpeg_seeker_drop_chroma(scratch->seeker);
    int shrink = request->shrink;
    FlRect whole = {0, 0, fl_divide_up(width, shrink), fl_divide_up(height, shrink)};
    bool indexed;
    FlStore *store = fl_store_wants(request->store, file.data, file.size) ? request->store : NULL;
    status = fl_jpeg_seeker_read(scratch->seeker, store, whole, shrink, &scratch->arena, image,
                                 &indexed);
    if (status != FL_OK)
        return status;
    if (!fl_turn_upright(fl_orientation_of_tag(request->orientation), image, &scratch->arena))
        return FL_NO_MEMORY;
    if (request->channels == 3 && image->channels == 1) {
        image->plane[1] = image->plane[2] = image->plane[0];
        image->channels = 3;
    }
    return FL_OK;
}

static PyObject *array_of(FlImage image, bool blue_first)
{
    if (blue_first && image.channels == 3) {
        uint8_t *red = image.plane[0];
        image.plane[0] = image.plane[2];
        image.plane[2] = red;
    }
    npy_intp shape[] = {image.height, image.width, 3};
    PyObject *array = PyArray_SimpleNew(image.channels == 3 ? 3 : 2, shape, NPY_UINT8);
    if (!array)
        return NULL;
    FlEmitTarget target = {PyArray_DATA((PyArrayObject *)array), FL_UINT8, true, true};
    Py_BEGIN_ALLOW_THREADS
    fl_emit(&image, NULL, false, target);
    Py_END_ALLOW_THREADS
    return array;
}

static PyObject *decode_whole_jpeg(PyObject *Py_UNUSED(module), PyObject *args)
{
    Request request = {.file.kind = FL_FIELD_BYTES};
    Py_buffer data;
    int blue_first;
    if (!PyArg_ParseTuple(args, "y*ipiiO&", &data, &request.channels, &blue_first, &request.shrink,
                          &request.orientation, fl_py_to_store, &request.store))
        return NULL;
    request.file.bytes.data = data.buf;
    request.file.bytes.size = (size_t)data.len;
    int shrink = request.shrink, channels = request.channels;
    FlImage image = {0};
    FlStatus status = FL_INVALID;
    if ((shrink == 1 || shrink == 2 || shrink == 4 || shrink == 8) &&
        (channels == 0 || channels == 1 || channels == 3)) {
        Py_BEGIN_ALLOW_THREADS
        status = read_whole(&request, &image);
        Py_END_ALLOW_THREADS
    }
    PyBuffer_Release(&data);
    if (status == FL_INVALID)
        return PyErr_Format(PyExc_ValueError, "invalid channels or shrink");
    return status == FL_OK ? array_of(image, blue_first) : Py_NewRef(Py_None);
}

static PyMethodDef functions[] = {
    {"decode_whole_jpeg", decode_whole_jpeg, METH_VARARGS, NULL},
    {0},
};

int fl_py_add_whole_jpeg(PyObject *module)
{
    return PyModule_AddFunctions(module, functions);
}
