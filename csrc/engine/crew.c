#include "engine/crew.h"

#include <signal.h>

#include "base/numeric.h"

int fl_crew_add(FlCrew *crew)
{
    pthread_attr_t attributes;
    int error = pthread_attr_init(&attributes);
    if (error)
        return error;
    if (crew->stack_size)
        pthread_attr_setstacksize(&attributes, crew->stack_size);

    sigset_t blocked, previous;
    sigfillset(&blocked);
    const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    for (size_t i = 0; i < FL_COUNT(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    error = pthread_create(&crew->threads[crew->count], &attributes, crew->run, crew->argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);

    pthread_attr_destroy(&attributes);
    crew->count += !error;
    return error;
}

void fl_crew_join(FlCrew *crew)
{
    while (crew->count > 0)
        pthread_join(crew->threads[--crew->count], NULL);
}

void fl_name_this_thread(const char *name)
{
    pthread_setname_np(pthread_self(), name);
}
