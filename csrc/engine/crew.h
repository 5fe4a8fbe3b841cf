/* Threads that run one function. The owner serialises all calls. */
#ifndef FL_ENGINE_CREW_H
#define FL_ENGINE_CREW_H

#include <pthread.h>

typedef struct FlCrew {
    void *(*run)(void *);
    void *argument;
    size_t stack_size;  /* 0 for the system's */
    pthread_t *threads; /* the owner's, with room for all that it starts */
    int count;
} FlCrew;

/* Returns 0 or an error number. The thread blocks all signals but faults, so that Ctrl-C reaches
 * one that runs Python. */
int fl_crew_add(FlCrew *crew);

void fl_crew_join(FlCrew *crew);

/* As `top` shows it; at most 15 characters. */
void fl_name_this_thread(const char *name);

#endif
