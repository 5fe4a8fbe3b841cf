#include "engine/thread_group.h"

#include <signal.h>

#include "base/numeric.h"

int fl_thread_group_add(FlThreadGroup *group)
{
    pthread_attr_t attributes;
    int error = pthread_attr_init(&attributes);
    if (error)
        return error;
    if (group->stack_size)
        pthread_attr_setstacksize(&attributes, group->stack_size);

    sigset_t blocked, previous;
    sigfillset(&blocked);
    const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    for (size_t i = 0; i < FL_COUNT(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    error = pthread_create(&group->threads[group->count], &attributes, group->run, group->argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);

    pthread_attr_destroy(&attributes);
    group->count += !error;
    return error;
}

void fl_thread_group_join(FlThreadGroup *group)
{
    while (group->count > 0)
        pthread_join(group->threads[--group->count], NULL);
}
