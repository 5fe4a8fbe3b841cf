/* Threads that run one function. The owner serialises all calls. */
#ifndef FL_ENGINE_THREAD_GROUP_H
#define FL_ENGINE_THREAD_GROUP_H

#include <pthread.h>

typedef struct FlThreadGroup {
    void *(*run)(void *);
    void *argument;
    size_t stack_size;  /* 0 for the system's */
    pthread_t *threads; /* the owner's, with room for all that it starts */
    int count;
} FlThreadGroup;

/* Returns 0 or an error number. The thread blocks all signals but faults, so that Ctrl-C reaches
 * one that runs Python. */
int fl_thread_group_add(FlThreadGroup *group);

void fl_thread_group_join(FlThreadGroup *group);

/* As `top` shows it; at most 15 characters. */
void fl_name_this_thread(const char *name);

#endif
