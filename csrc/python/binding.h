/* Declares what the binding's files share. fastloader/_core.pyi describes the module that they
 * make. */
#ifndef FL_PYTHON_BINDING_H
#define FL_PYTHON_BINDING_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_1_22_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL fl_numpy_api
#ifndef FL_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include "engine/batch.h"

#define FL_METHOD(function) ((PyCFunction)(void (*)(void))(function))
#define FL_TYPE(name, Struct)                                                                      \
    .ob_base = {PyObject_HEAD_INIT(NULL) 0}, .tp_name = "fastloader._core." name,                  \
    .tp_basicsize = sizeof(Struct)

/* This is Pillow's default limit. */
enum { FL_PY_MAX_PIXELS = 89478485 };

/* The binding's lock guards what Python's threads change in C: the graph, the engines' lists, and
 * whatever may be set only once. Where there is a GIL, that is the lock.
 *
 * Its holder runs only plain C. It must not call Python, drop a reference or detach its thread. So
 * it cannot deadlock with the interpreter, and nobody holds it while os.fork() stops the world. */
#ifdef Py_GIL_DISABLED
void fl_py_lock(void);
void fl_py_unlock(void);
#else
#define fl_py_lock() ((void)0)
#define fl_py_unlock() ((void)0)
#endif

/* Each of these adds one file's part of the module. */
int fl_py_add_store(PyObject *module);
int fl_py_add_cache(PyObject *module);
int fl_py_add_pool(PyObject *module);
int fl_py_add_dlpack(PyObject *module);
int fl_py_add_decode(PyObject *module);
int fl_py_add_whole_jpeg(PyObject *module);
int fl_py_add_redirect(PyObject *module);
int fl_py_add_random(PyObject *module);
int fl_py_add_twisters(PyObject *module);
int fl_py_add_seeding(PyObject *module);
int fl_py_add_recipe(PyObject *module);
int fl_py_add_graph(PyObject *module);
int fl_py_add_bulk(PyObject *module);
int fl_py_add_flags(PyObject *module);
int fl_py_add_system(PyObject *module);
int fl_py_add_mix(PyObject *module);
int fl_py_add_batch(PyObject *module);
int fl_py_add_engine(PyObject *module);
int fl_py_add_gather(PyObject *module);
int fl_py_add_cuda_driver(PyObject *module);
int fl_py_add_cuda_block(PyObject *module);
int fl_py_add_cuda_context(PyObject *module);
int fl_py_add_cuda_finish(PyObject *module);

/* These are converters for "O&". What they give is borrowed from the object. */
int fl_py_to_store(PyObject *object, void *store); /* None gives NULL. */
int fl_py_to_cache(PyObject *object, void *cache);
int fl_py_to_pool(PyObject *object, void *pool);
int fl_py_to_cuda_block(PyObject *object, void *block);
int fl_py_to_recipe(PyObject *object, void *recipe);
int fl_py_to_color_mode(PyObject *object, void *mode);
int fl_py_to_random(PyObject *object, void *random); /* It takes a key, or generators' states. */
int fl_py_to_generators(PyObject *object, void *generators);

/* Returns an array over a block, which gains a reference. */
PyObject *fl_py_array_over(FlBlock *block, int type, int ndim, const npy_intp *shape);
/* Returns the block at whose start the array lies, or NULL. */
FlBlock *fl_py_block_of(PyArrayObject *array);

/* Borrows float32 boxes of shape (n, 4). For None it sets nothing. */
bool fl_py_read_boxes(PyObject *object, const float **boxes, int *count);

/* Borrows an array of shape (height, width, 1 or 3), of uint8 or of the four-byte `wide_type`. */
bool fl_py_read_pixels(PyArrayObject *array, int wide_type, FlField *field);

/* Reads a mix for images of this shape and type. */
bool fl_py_read_mix(PyObject *tuple, FlShape shape, FlDType dtype, FlMix *mix);

/* Builds what Recipe.draw returns. */
PyObject *fl_py_describe_trace(const FlTrace *trace);

extern const char *const fl_py_decode_path_names[FL_DECODE_PATHS];

typedef struct FlPyBatch {
    PyObject_HEAD
    FlBatch *batch;
    PyObject *owners; /* It is a list of all that the batch borrows from. */
    /* The binding's lock guards these two. */
    bool started; /* It has been submitted or run. */
    struct FlPyBatch *next_submitted;
} FlPyBatch;

extern PyTypeObject fl_py_batch_type;

/* Reads a record's tuple, which the batch then keeps alive. */
bool fl_py_read_record(FlPyBatch *batch, PyObject *tuple, FlRecord *record);

/* These take over the references to what they add, where NULL stands for an error. On failure they
 * return false with an exception set. */
bool fl_py_append(PyObject *list, PyObject *item);
bool fl_py_set_item(PyObject *dict, PyObject *key, PyObject *value);

/* Raises TypeError unless the object is of just this type. */
bool fl_py_expect(PyObject *object, PyTypeObject *type);

/* Splits off the first of some names separated by spaces, or returns NULL with an exception. */
PyObject *fl_py_next_name(const char **names);

#endif
