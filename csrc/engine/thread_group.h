/* A group's threads all run the same function. The owner serialises all calls. */
#ifndef FL_ENGINE_THREAD_GROUP_H
#define FL_ENGINE_THREAD_GROUP_H

#include <pthread.h>

typedef struct FlThreadGroup {
    void *(*run)(void *);
    void *argument;
    size_t stack_size;  /* 0 means the system's default. */
    pthread_t *threads; /* The owner provides this array, large enough for all that it starts. */
    int count;
} FlThreadGroup;

/* Starts one more thread, and returns 0 or an error number. The thread blocks all signals but
 * faults, so that Ctrl-C goes to a thread that runs Python. */
int fl_thread_group_add(FlThreadGroup *group);

void fl_thread_group_join(FlThreadGroup *group);

#endif
