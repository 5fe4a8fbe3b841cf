/* Declares the parts of the module that read shards. */
#ifndef FL_PYTHON_SHARD_BINDING_H
#define FL_PYTHON_SHARD_BINDING_H

#include "python/binding.h"

#include "io/shard/example.h"
#include "io/shard/scan.h"

int fl_py_add_range(PyObject *module);
int fl_py_add_shard_index(PyObject *module);
int fl_py_add_shard_window(PyObject *module);

/* Reads ((path, file size, modified, changed, inode), offset, size, checked offset, checked size),
 * where the path is bytes. The range borrows it from the tuple. */
bool fl_py_read_range(PyObject *tuple, FlRange *range);

/* Names in shards are UTF-8; stray bytes are kept as surrogates. */
static inline PyObject *fl_py_shard_text(const void *text, size_t size)
{
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)size, "surrogateescape");
}

/* Returns (problem, offset, member), or None. */
PyObject *fl_py_damage(const FlDamage *damage);

/* These read an input in memory. `view` is a memoryview of it, and long strings are slices of that.
 * A feature with one value is that value; others are arrays, or lists of bytes. The last two give
 * None for what is malformed. */
PyObject *fl_py_bytes_in(PyObject *view, FlExtent span);
PyObject *fl_py_numbers(FlInput *input, FlValues values);
PyObject *fl_py_example(PyObject *view, FlInput *input, FlExtent payload);

#endif
