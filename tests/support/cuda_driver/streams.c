/* The double's streams and events. */
#include "double.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum { LATENESS_US = 200 };

static struct CUstream_st streams[MAX_STREAMS];
static pthread_t threads[MAX_STREAMS];
static int stream_count;
static bool is_ending;

static bool has_passed(const Mark *mark)
{
    for (int i = 0; i < stream_count; i++)
        if (streams[i].done < mark->operations[i])
            return false;
    return true;
}

static bool can_go_on(CUstream stream)
{
    return stream->first && !stream->is_stalled && has_passed(&stream->first->mark);
}

static void *work(void *argument)
{
    CUstream stream = argument;
    for (lock();; announce_change()) {
        while (!can_go_on(stream) && !is_ending)
            await_change();
        bool is_over = is_ending;
        leave(CUDA_SUCCESS);
        if (is_over)
            return NULL;
        usleep(LATENESS_US);
        lock();
        Operation *operation = stream->first;
        run(operation, stream->context);
        stream->first = operation->next;
        stream->done++;
        free(operation);
    }
}

CUstream new_stream(CUcontext context)
{
    if (stream_count == MAX_STREAMS)
        abort();
    CUstream stream = &streams[stream_count];
    stream->context = context;
    if (pthread_create(&threads[stream_count++], NULL, work, stream) != 0)
        abort();
    return stream;
}

/* NULL unless it is a stream of the current context. */
static CUstream resolve(CUstream stream)
{
    CUcontext context = current_context();
    if (!stream || stream == CU_STREAM_LEGACY)
        return context->legacy;
    if (stream == CU_STREAM_PER_THREAD)
        return context->per_thread;
    for (int i = 0; i < stream_count; i++)
        if (stream == &streams[i] && stream->context == context)
            return stream;
    return NULL;
}

CUresult queue(CUstream stream, Operation operation)
{
    stream = resolve(stream);
    if (!stream)
        return violate(CUDA_ERROR_INVALID_HANDLE, "not a stream of the current context");
    Operation *queued = malloc(sizeof *queued);
    if (!queued)
        abort();
    *queued = operation;
    *(stream->first ? &stream->last->next : &stream->first) = queued;
    stream->last = queued;
    stream->queued++;
    announce_change();
    return leave(CUDA_SUCCESS);
}

Mark mark_of_context(CUcontext context)
{
    Mark mark = {0};
    for (int i = 0; i < stream_count; i++)
        if (streams[i].context == context)
            mark.operations[i] = streams[i].queued;
    return mark;
}

void wait_on_host(Mark mark)
{
    controls.host_waits += !has_passed(&mark);
    while (!has_passed(&mark) && !is_ending)
        await_change();
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    ENTER(CONTEXT);
    if (flags != CU_STREAM_NON_BLOCKING)
        return violate(CUDA_ERROR_INVALID_VALUE, "it would take turns with the default stream");
    *stream = new_stream(current_context());
    return leave(CUDA_SUCCESS);
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
{
    ENTER(CONTEXT);
    if (flags != CU_EVENT_WAIT_DEFAULT || !event->is_recorded)
        return violate(CUDA_ERROR_INVALID_VALUE, "flags, or an event that was never recorded");
    if (stream && controls.skipped_waits_of == (int64_t)(intptr_t)stream)
        return leave(CUDA_SUCCESS);
    return queue(stream, (Operation){WAIT, .mark = event->mark});
}

CUresult cuStreamSynchronize(CUstream stream)
{
    ENTER(CONTEXT_OUTSIDE_CAPTURE);
    stream = resolve(stream);
    if (!stream)
        return violate(CUDA_ERROR_INVALID_HANDLE, "not a stream of the current context");
    Mark mark = {0};
    mark.operations[stream - streams] = stream->queued;
    wait_on_host(mark);
    return leave(CUDA_SUCCESS);
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *argument)
{
    ENTER(CONTEXT);
    controls.host_functions++;
    return queue(stream, (Operation){HOST_FUNCTION, .function = function, .to = argument});
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    ENTER(CONTEXT);
    *event = malloc(sizeof **event);
    if (!*event)
        abort();
    **event = (struct CUevent_st){current_context(), flags, false, {{0}}};
    return leave(CUDA_SUCCESS);
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    ENTER(CONTEXT);
    stream = resolve(stream);
    if (!stream || event->context != stream->context)
        return violate(CUDA_ERROR_INVALID_HANDLE, "the stream or the event is another context's");
    event->mark = (Mark){0};
    event->mark.operations[stream - streams] = stream->queued + 1;
    event->is_recorded = true;
    return queue(stream, (Operation){.type = NOTHING});
}

CUresult cuEventQuery(CUevent event)
{
    ENTER(CONTEXT_OUTSIDE_CAPTURE);
    if (!event->is_recorded)
        return violate(CUDA_SUCCESS, "the event was never recorded");
    return leave(has_passed(&event->mark) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY);
}

CUresult cuEventSynchronize(CUevent event)
{
    ENTER(CONTEXT_OUTSIDE_CAPTURE);
    if (!event->is_recorded || !(event->flags & CU_EVENT_BLOCKING_SYNC))
        return violate(CUDA_SUCCESS, "the event was never recorded, or the wait would spin");
    wait_on_host(event->mark);
    return leave(CUDA_SUCCESS);
}

/* The symbol that every driver has; see prototypes.c. */
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *milliseconds, CUevent first, CUevent second)
{
    ENTER(CONTEXT_OUTSIDE_CAPTURE);
    if (!first->is_recorded || !second->is_recorded ||
        (first->flags | second->flags) & CU_EVENT_DISABLE_TIMING)
        return violate(CUDA_ERROR_INVALID_HANDLE, "an event has no time");
    if (!has_passed(&first->mark) || !has_passed(&second->mark))
        return violate(CUDA_ERROR_NOT_READY, "an event has yet to happen");
    *milliseconds = 1;
    return leave(CUDA_SUCCESS);
}

/* Needs the stream's context to be current. */
void double_stall(CUstream stream, bool is_stalled)
{
    lock();
    resolve(stream)->is_stalled = is_stalled;
    announce_change();
    leave(CUDA_SUCCESS);
}

/* Returns once every stream has run all that it can. */
void double_settle(void)
{
    lock();
    for (int i = 0; i < stream_count; i++) {
        if (can_go_on(&streams[i])) {
            await_change();
            i = -1;
        }
    }
    leave(CUDA_SUCCESS);
}

/* Ends the threads, and with them every wait. */
void double_end(void)
{
    lock();
    is_ending = true;
    announce_change();
    leave(CUDA_SUCCESS);
    for (int i = 0; i < stream_count; i++)
        pthread_join(threads[i], NULL);
}
