/* The parts of the module that read shards. */
#ifndef FL_PYTHON_SHARD_BINDING_H
#define FL_PYTHON_SHARD_BINDING_H

#include "python/binding.h"

#include "io/range.h"

int fl_py_add_range(PyObject *module);

/* Reads ((path, file size, modified), offset, size, checked offset, checked size), where the path
 * is bytes. The range borrows it from the tuple. */
bool fl_py_read_range(PyObject *tuple, FlRange *range);

#endif
