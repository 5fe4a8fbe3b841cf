/* Linked into a test build of the extension, between it and the libraries that it calls. Counts
 * the memory that it holds, slows its reads, and makes chosen calls fail. probe.py drives it.
 *
 * The counters are relaxed, or ThreadSanitizer would take them for synchronisation. */
#include <Python.h>

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>

#define EXPORT __attribute__((visibility("default")))
#define GET(counter) atomic_load_explicit(&(counter), memory_order_relaxed)
#define ADD(counter, amount) atomic_fetch_add_explicit(&(counter), amount, memory_order_relaxed)

/* The order is shared with probe.py. */
typedef enum Kind { MEMORY, OBJECT, THREAD, INPUT, OUTPUT, NO_KIND } Kind;

static atomic_int failing_kind = NO_KIND;
static atomic_long calls, first_failure, last_failure;
static atomic_long blocks, read_microseconds;

/* Of the calls of this kind from now on, counted from 0. */
EXPORT void probe_fail(int kind, long first, long last)
{
    calls = 0;
    first_failure = first;
    last_failure = last;
    failing_kind = kind;
}

EXPORT long probe_calls(void)
{
    return calls;
}

EXPORT long probe_blocks(void)
{
    return blocks;
}

EXPORT void probe_slow_reads(long microseconds)
{
    read_microseconds = microseconds;
}

#if defined(Py_GIL_DISABLED) && defined(__SANITIZE_THREAD__)
void __tsan_java_finalize(void); /* It orders the past of all threads before this one's future. */

/* ThreadSanitizer cannot see that counting references puts a destructor after each use of its
 * object. A use that comes later is still reported. */
static int order_destructor(PyObject *object, PyRefTracerEvent event, void *Py_UNUSED(data))
{
    static const char prefix[] = "fastloader._core.";
    if (event == PyRefTracer_DESTROY &&
        (PyCapsule_CheckExact(object) ||
         strncmp(Py_TYPE(object)->tp_name, prefix, sizeof prefix - 1) == 0))
        __tsan_java_finalize();
    return 0;
}

__attribute__((constructor)) static void watch_destructors(void)
{
    PyRefTracer_SetTracer(order_destructor, NULL);
}
#endif

static bool fails(Kind kind)
{
    if (GET(failing_kind) != (int)kind)
        return false;
    long call = ADD(calls, 1);
    if (call < GET(first_failure) || call > GET(last_failure))
        return false;
    errno = kind == MEMORY ? ENOMEM : EIO;
    if (kind == OBJECT)
        PyErr_NoMemory();
    return true;
}

static void *counted(void *block)
{
    ADD(blocks, block && block != MAP_FAILED);
    return block;
}

static ssize_t slowed(ssize_t count)
{
    if (GET(read_microseconds))
        usleep(GET(read_microseconds));
    return count;
}

/* NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses): the linker's names. */
#define WRAP(type, name, parameters)                                                               \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters

#define FAILING(kind, failure, after, type, name, parameters, ...)                                 \
    WRAP(type, name, parameters)                                                                   \
    {                                                                                              \
        return fails(kind) ? failure : after(__real_##name(__VA_ARGS__));                          \
    }

#define ALLOCATING(...) FAILING(MEMORY, NULL, counted, void *, __VA_ARGS__)
#define READING(...) FAILING(INPUT, -1, slowed, ssize_t, __VA_ARGS__)
#define LOOKING(...) FAILING(INPUT, -1, , int, __VA_ARGS__)
#define WRITING(...) FAILING(OUTPUT, -1, , ssize_t, __VA_ARGS__)
#define MAKING(...) FAILING(OBJECT, NULL, , PyObject *, __VA_ARGS__)
#define INSERTING(...) FAILING(OBJECT, -1, , int, __VA_ARGS__)

/* clang-format off */
ALLOCATING(malloc, (size_t size), size)
ALLOCATING(calloc, (size_t count, size_t size), count, size)
ALLOCATING(aligned_alloc, (size_t alignment, size_t size), alignment, size)
ALLOCATING(strdup, (const char *text), text)
FAILING(MEMORY, MAP_FAILED, counted, void *, mmap,
        (void *at, size_t size, int access, int flags, int file, off_t offset),
        at, size, access, flags, file, offset)
/* Python.h gives the binding's calls of mmap this name. */
FAILING(MEMORY, MAP_FAILED, counted, void *, mmap64,
        (void *at, size_t size, int access, int flags, int file, off_t offset),
        at, size, access, flags, file, offset)
FAILING(MEMORY, NULL, , void *, PyMem_Malloc, (size_t size), size)
FAILING(MEMORY, ENOMEM, , int, pthread_setspecific, (pthread_key_t key, void *value), key, value)

FAILING(THREAD, EAGAIN, , int, pthread_create,
        (pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument),
        thread, attributes, run, argument)

READING(read, (int file, void *to, size_t size), file, to, size)
READING(pread, (int file, void *to, size_t size, off_t at), file, to, size, at)
LOOKING(open, (const char *path, int flags, int mode), path, flags, mode)
LOOKING(stat, (const char *path, struct stat *to), path, to)
LOOKING(fstat, (int file, struct stat *to), file, to)
LOOKING(fstatat, (int in, const char *name, struct stat *to, int flags), in, name, to, flags)
FAILING(INPUT, NULL, , DIR *, opendir, (const char *path), path)

WRITING(pwrite, (int file, const void *from, size_t size, off_t at), file, from, size, at)
WRITING(pwritev, (int file, const struct iovec *from, int count, off_t at), file, from, count, at)

MAKING(PyBytes_FromStringAndSize, (const char *from, Py_ssize_t size), from, size)
MAKING(PyCapsule_New, (void *to, const char *name, PyCapsule_Destructor end), to, name, end)
MAKING(PyDict_New, (void), )
MAKING(PyFloat_FromDouble, (double value), value)
MAKING(PyList_New, (Py_ssize_t size), size)
MAKING(PyLong_FromLong, (long value), value)
MAKING(PyLong_FromLongLong, (long long value), value)
MAKING(PyLong_FromSize_t, (size_t value), value)
MAKING(PyLong_FromSsize_t, (Py_ssize_t value), value)
MAKING(PyLong_FromUnsignedLong, (unsigned long value), value)
MAKING(PyLong_FromUnsignedLongLong, (unsigned long long value), value)
MAKING(PyMemoryView_FromObject, (PyObject *object), object)
MAKING(PyMemoryView_GetContiguous, (PyObject *object, int access, char order), object, access, order)
MAKING(PySequence_GetSlice, (PyObject *all, Py_ssize_t from, Py_ssize_t to), all, from, to)
MAKING(PySequence_Tuple, (PyObject *items), items)
MAKING(PyTuple_New, (Py_ssize_t size), size)
MAKING(PyUnicode_DecodeFSDefault, (const char *text), text)
MAKING(PyUnicode_DecodeUTF8, (const char *text, Py_ssize_t size, const char *how), text, size, how)
MAKING(PyUnicode_EncodeFSDefault, (PyObject *text), text)
MAKING(PyUnicode_FromString, (const char *text), text)
MAKING(PyUnicode_FromStringAndSize, (const char *text, Py_ssize_t size), text, size)
INSERTING(PyDict_SetItem, (PyObject *in, PyObject *key, PyObject *value), in, key, value)
INSERTING(PyDict_SetItemString, (PyObject *in, const char *key, PyObject *value), in, key, value)
INSERTING(PyList_Append, (PyObject *list, PyObject *item), list, item)
/* clang-format on */

WRAP(void *, realloc, (void *block, size_t size))
{
    if (fails(MEMORY))
        return NULL;
    return block ? __real_realloc(block, size) : counted(__real_realloc(block, size));
}

WRAP(void, free, (void *block))
{
    ADD(blocks, block ? -1 : 0);
    __real_free(block);
}

WRAP(int, munmap, (void *at, size_t size))
{
    ADD(blocks, -1);
    return __real_munmap(at, size);
}
/* NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses) */
