/* DLPack capsules over pooled arrays. Consumers call a deleter on any thread, with or without the
 * GIL, even after the interpreter has ended, so an export holds a block and no Python object. */
#include "python/binding.h"

/* The ABI of DLPack 1.0. */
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

enum { DL_CPU = 1, DL_IS_COPIED = 2 };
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

static PyObject *dlpack_capsule(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyArrayObject *array;
    unsigned char type_code;
    int versioned, copied;
    if (!PyArg_ParseTuple(args, "O!bpp", &PyArray_Type, &array, &type_code, &versioned, &copied))
        return NULL;
    FlBlock *block = fl_py_block_of(array);
    if (!block)
        return PyErr_Format(PyExc_BufferError, "only pooled arrays are exported");
    int ndim = PyArray_NDIM(array), item_size = (int)PyArray_ITEMSIZE(array);
    Export *export = malloc(sizeof *export + 2 * ndim * sizeof(int64_t));
    if (!export)
        return PyErr_NoMemory();
    export->block = fl_block_retain(block);
    DlTensor tensor = {
        .data = PyArray_DATA(array),
        .device_type = DL_CPU,
        .ndim = ndim,
        .type_code = type_code,
        .type_bits = (uint8_t)(8 * item_size),
        .type_lanes = 1,
        .shape = export->shape_and_strides,
        .strides = export->shape_and_strides + ndim,
    };
    for (int i = 0; i < ndim; i++) {
        tensor.shape[i] = PyArray_DIM(array, i);
        tensor.strides[i] = PyArray_STRIDE(array, i) / item_size;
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

static PyMethodDef functions[] = {{"dlpack_capsule", dlpack_capsule, METH_VARARGS, NULL}, {0}};

int fl_py_add_dlpack(PyObject *module)
{
    return PyModule_AddFunctions(module, functions);
}
