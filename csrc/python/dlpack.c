/* Makes DLPack capsules over blocks. Consumers call a deleter on any thread, with or without the
 * GIL, even after the interpreter has ended, so an export holds a block and no Python object. */
#include "python/binding.h"

/* These follow the ABI of DLPack 1.0. */
typedef struct DlTensor {
    void *data;
    int32_t device_type, device_id;
    int32_t ndim;
    uint8_t type_code, type_bits;
    uint16_t type_lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} DlTensor;

typedef struct DlLegacy {
    DlTensor tensor;
    void *context;
    void (*deleter)(struct DlLegacy *);
} DlLegacy;

typedef struct DlVersioned {
    uint32_t major, minor;
    void *context;
    void (*deleter)(struct DlVersioned *);
    uint64_t flags;
    DlTensor tensor;
} DlVersioned;

enum { DL_CPU = 1, DL_CUDA = 2, DL_IS_COPIED = 2 };
static const char LEGACY_NAME[] = "dltensor", VERSIONED_NAME[] = "dltensor_versioned";

typedef struct Export {
    union {
        DlLegacy legacy;
        DlVersioned versioned;
    };
    FlBlock *block;
    int64_t shape_and_strides[];
} Export;

static void free_export(Export *export)
{
    fl_block_release(export->block);
    free(export);
}

static void delete_legacy(DlLegacy *managed)
{
    free_export(managed->context);
}

static void delete_versioned(DlVersioned *managed)
{
    free_export(managed->context);
}

/* A consumer renames the capsule, and calls the deleter itself. */
static void destroy_capsule(PyObject *capsule)
{
    if (PyCapsule_IsValid(capsule, LEGACY_NAME) || PyCapsule_IsValid(capsule, VERSIONED_NAME))
        free_export(PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule)));
}

/* `tensor` brings its device, rank and type. The strides are in bytes. */
static PyObject *export_block(FlBlock *block, DlTensor tensor, const npy_intp *shape,
                              const npy_intp *strides, bool versioned, bool copied)
{
    Export *export = malloc(sizeof *export + 2 * tensor.ndim * sizeof(int64_t));
    if (!export)
        return PyErr_NoMemory();
    export->block = fl_block_retain(block);
    tensor.data = fl_block_data(block);
    tensor.type_lanes = 1;
    tensor.shape = export->shape_and_strides;
    tensor.strides = export->shape_and_strides + tensor.ndim;
    for (int i = 0; i < tensor.ndim; i++) {
        tensor.shape[i] = shape[i];
        tensor.strides[i] = strides[i] / (tensor.type_bits / 8);
    }
    if (versioned)
        export->versioned =
            (DlVersioned){1, 0, export, delete_versioned, copied ? DL_IS_COPIED : 0, tensor};
    else
        export->legacy = (DlLegacy){tensor, export, delete_legacy};
    PyObject *capsule =
        PyCapsule_New(export, versioned ? VERSIONED_NAME : LEGACY_NAME, destroy_capsule);
    if (!capsule)
        free_export(export);
    return capsule;
}

static PyObject *dlpack_capsule(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyArrayObject *array;
    DlTensor tensor = {.device_type = DL_CPU};
    int versioned, copied;
    if (!PyArg_ParseTuple(args, "O!bpp", &PyArray_Type, &array, &tensor.type_code, &versioned,
                          &copied))
        return NULL;
    FlBlock *block = fl_py_block_of(array);
    if (!block || PyArray_ITEMSIZE(array) < 1 || PyArray_ITEMSIZE(array) > 16)
        return PyErr_Format(PyExc_BufferError, "only pooled arrays of numbers are exported");
    tensor.ndim = PyArray_NDIM(array);
    tensor.type_bits = (uint8_t)(8 * PyArray_ITEMSIZE(array));
    return export_block(block, tensor, PyArray_DIMS(array), PyArray_STRIDES(array), versioned,
                        copied);
}

static PyObject *cuda_dlpack_capsule(PyObject *Py_UNUSED(module), PyObject *args)
{
    FlBlock *block;
    DlTensor tensor = {.device_type = DL_CUDA};
    PyArray_Dims shape = {NULL, 0}, strides = {NULL, 0};
    int versioned, copied;
    PyObject *capsule = NULL;
    if (PyArg_ParseTuple(args, "O&iO&O&bbpp", fl_py_to_cuda_block, &block, &tensor.device_id,
                         PyArray_IntpConverter, &shape, PyArray_IntpConverter, &strides,
                         &tensor.type_code, &tensor.type_bits, &versioned, &copied)) {
        tensor.ndim = shape.len;
        if (strides.len == shape.len && tensor.type_bits >= 8)
            capsule = export_block(block, tensor, shape.ptr, strides.ptr, versioned, copied);
        else
            PyErr_SetString(PyExc_ValueError, "not an array's description");
    }
    PyDimMem_FREE(shape.ptr);
    PyDimMem_FREE(strides.ptr);
    return capsule;
}

static PyMethodDef functions[] = {
    {"dlpack_capsule", dlpack_capsule, METH_VARARGS, NULL},
    {"cuda_dlpack_capsule", cuda_dlpack_capsule, METH_VARARGS, NULL},
    {0},
};

int fl_py_add_dlpack(PyObject *module)
{
    return PyModule_AddFunctions(module, functions);
}
