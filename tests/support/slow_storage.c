/* Preloaded into a process, makes each read of a file under $SLOW_FOLDER take $SLOW_MICROSECONDS
 * longer, as on a network file system. It can also refuse threads. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAX_DESCRIPTORS = 1 << 16 };

static atomic_bool is_slow[MAX_DESCRIPTORS];
static const char *folder;
static useconds_t delay;

__attribute__((constructor)) static void read_settings(void)
{
    const char *microseconds = getenv("SLOW_MICROSECONDS");
    folder = getenv("SLOW_FOLDER");
    delay = microseconds ? (useconds_t)strtoul(microseconds, NULL, 10) : 0;
}

static void mark(int file, bool slow)
{
    if (file >= 0 && file < MAX_DESCRIPTORS)
        is_slow[file] = slow;
}

static ssize_t delayed(int file, ssize_t count)
{
    if (count > 0 && file < MAX_DESCRIPTORS && is_slow[file])
        usleep(delay);
    return count;
}

int open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    int mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, int) : 0;
    va_end(rest);
    int file = (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
    mark(file, folder && strncmp(path, folder, strlen(folder)) == 0);
    return file;
}

int close(int file)
{
    mark(file, false);
    return (int)syscall(SYS_close, file);
}

ssize_t read(int file, void *buffer, size_t size)
{
    return delayed(file, syscall(SYS_read, file, buffer, size));
}

ssize_t pread(int file, void *buffer, size_t size, off_t offset)
{
    return delayed(file, syscall(SYS_pread64, file, buffer, size, offset));
}

static atomic_int threads_allowed = INT_MAX;

/* Lets this many more start. Returns how many were refused since the last call. */
int allow_threads(int count)
{
    int left = atomic_exchange(&threads_allowed, count);
    return left < 0 ? -left : 0;
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                   void *argument)
{
    __typeof__(pthread_create) *original;
    *(void **)&original = dlsym(RTLD_NEXT, "pthread_create");
    return threads_allowed-- > 0 ? original(thread, attributes, run, argument) : EAGAIN;
}

int open64(const char *, int, ...) __attribute__((alias("open")));
ssize_t pread64(int, void *, size_t, off64_t) __attribute__((alias("pread")));
