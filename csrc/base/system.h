/* What the C needs that operating systems offer in different ways. Nothing outside this layer calls
 * what only Linux has. */
#ifndef FL_BASE_SYSTEM_H
#define FL_BASE_SYSTEM_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

typedef struct FlTaskTimes {
    int64_t ran_ns, queued_ns; /* The second is the time spent waiting for a core. */
} FlTaskTimes;

typedef struct FlSystem {
    const char *name;

    /* The stack of a thread that decodes. 0 means that the system's default is enough. */
    size_t stack_size;
    /* Sets the name that `top` shows, which has at most 15 characters. */
    void (*name_this_thread)(const char *name);

    /* Makes a condition for `wait_until`. */
    void (*init_condition)(pthread_cond_t *condition);
    /* Returns false if the deadline, a time of fl_now_ns(), has passed. It may wake early. */
    bool (*wait_until)(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline_ns);

    /* Together they tell whether this thread gave up its core between the two calls. */
    int64_t (*mark_sleeps)(void);
    bool (*has_slept_since)(int64_t mark);
    /* Takes the id of a thread or a process. Returns false where the system does not tell. */
    bool (*task_times)(int64_t task, FlTaskTimes *times);

    /* Returns what counts towards RLIMIT_AS or RLIMIT_DATA, or 0 where the system does not tell. */
    uint64_t (*bytes_in_use)(int resource);
    /* Maps zeroed, private memory that will be used densely. Returns NULL on failure. */
    void *(*map_dense)(size_t size);

    /* Tells whether this is an Arm processor with the CRC instructions, which ARMv8.0 may lack. */
    bool (*has_arm_crc32)(void);
} FlSystem;

extern const FlSystem fl_posix, fl_linux;

/* Returns the versions in use. _FASTLOADER_SYSTEM=posix selects the portable ones on Linux too. */
const FlSystem *fl_system(void);

#ifdef __APPLE__
#define FL_MODIFIED_AT(status) ((status).st_mtimespec)
#define FL_CHANGED_AT(status) ((status).st_ctimespec)
#else
#define FL_MODIFIED_AT(status) ((status).st_mtim)
#define FL_CHANGED_AT(status) ((status).st_ctim)
#endif

/* macOS refuses a read of more than INT_MAX bytes, where Linux only shortens it. */
enum { FL_LONGEST_READ = 1 << 30 };

#endif
