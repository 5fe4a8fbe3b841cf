/* Puts the module together, and holds the settings of the whole process. */
#define FL_IMPORTS_NUMPY
#include "python/binding.h"

#include "base/cpu.h"
#include "base/numeric.h"
#include "ops/kernels/resize.h"
#include "python/shard_binding.h"

static PyObject *cpu_level(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    return PyUnicode_FromString(fl_cpu_name(fl_cpu_level()));
}

static bool cap_by_name(const char *name)
{
    FlCpuLevel level;
    if (!fl_cpu_parse(name, &level)) {
        PyErr_Format(PyExc_ValueError, "FASTLOADER_CPU must be c, avx2, avx512 or neon, not '%s'",
                     name);
        return false;
    }
    fl_cpu_cap(level);
    return true;
}

static PyObject *cap_cpu(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *name;
    if (!PyArg_ParseTuple(args, "s", &name) || !cap_by_name(name))
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *follow_pillow(PyObject *Py_UNUSED(module), PyObject *args)
{
    int major, minor;
    if (!PyArg_ParseTuple(args, "ii", &major, &minor))
        return NULL;
    fl_resize_follow_pillow(major, minor);
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"follow_pillow", follow_pillow, METH_VARARGS, NULL},
    {"cpu_level", cpu_level, METH_NOARGS, NULL},
    {"cap_cpu", cap_cpu, METH_VARARGS, NULL},
    {0},
};

static int execute(PyObject *module)
{
    if (_import_array() < 0)
        return -1;
    const char *cap = getenv("FASTLOADER_CPU");
    if (!cap_by_name(cap && *cap ? cap : fl_cpu_name(FL_CPU_LEVELS - 1)))
        return -1;
    int (*const parts[])(PyObject *) = {
        fl_py_add_store,       fl_py_add_cache,       fl_py_add_pool,         fl_py_add_dlpack,
        fl_py_add_decode,      fl_py_add_random,      fl_py_add_recipe,       fl_py_add_batch,
        fl_py_add_engine,      fl_py_add_mix,         fl_py_add_bulk,         fl_py_add_gather,
        fl_py_add_cuda_driver, fl_py_add_cuda_block,  fl_py_add_cuda_context, fl_py_add_cuda_finish,
        fl_py_add_range,       fl_py_add_shard_index, fl_py_add_shard_window, fl_py_add_graph,
        fl_py_add_twisters,    fl_py_add_whole_jpeg,  fl_py_add_redirect,     fl_py_add_seeding,
        fl_py_add_flags,       fl_py_add_system,
    };
    for (size_t i = 0; i < FL_COUNT(parts); i++)
        if (parts[i](module) < 0)
            return -1;
    return 0;
}

static PyModuleDef_Slot slots[] = {
    {Py_mod_exec, execute},
#ifdef Py_GIL_DISABLED
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "fastloader._core",
    .m_methods = functions,
    .m_slots = slots,
};

PyMODINIT_FUNC PyInit__core(void)
{
    return PyModuleDef_Init(&definition);
}
