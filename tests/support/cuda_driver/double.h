/* A strict stand-in for the CUDA driver. Each stream is a thread that runs its work late, and any
 * misuse, even one that the real driver would let pass, is noted for the test to find.
 *
 * One lock guards everything. "Device" memory is host memory that starts as garbage. */
#ifndef FL_TESTS_CUDA_DOUBLE_H
#define FL_TESTS_CUDA_DOUBLE_H

#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>

#include "cuda/finish_element.h"

enum { DEVICES = 2, MAX_STREAMS = 32, GARBAGE = 0xA5 };

/* For each stream, how many of its operations must have run. */
typedef struct Mark {
    uint64_t operations[MAX_STREAMS];
} Mark;

typedef enum Kind { DEVICE, PINNED } Kind;

/* The ways in which the kernel can compute wrongly. The order is shared with cuda_double.py. */
typedef enum KernelFault {
    NO_FAULT,
    WRITES_NOTHING,
    FLIPS_LAST_BIT,
    RUNS_ONE_BLOCK,
    IGNORES_LAYOUT,
    SWAPS_HALVES_BYTES,
} KernelFault;

typedef struct Operation {
    enum { WAIT, COPY, HOST_FUNCTION, KERNEL, NOTHING } type;
    Mark mark;
    void *to;
    const void *from;
    Kind to_kind, from_kind;
    size_t size;
    CUhostFn function;
    FlFinish job;
    unsigned samples, threads, block_threads;
    KernelFault fault;
    struct Operation *next;
} Operation;

struct CUctx_st {
    bool is_retained, is_capturing;
    CUstream legacy, per_thread;
};

struct CUstream_st {
    CUcontext context;
    Operation *first, *last;
    uint64_t queued, done;
    bool is_stalled;
};

struct CUevent_st {
    CUcontext context;
    unsigned flags;
    bool is_recorded;
    Mark mark;
};

/* What tests read and set, through ctypes. The order is shared with cuda_double.py. */
typedef struct Controls {
    int64_t devices;
    int64_t calls, failing_call; /* it fails when the count of calls gets there */
    int64_t skipped_waits_of;    /* a stream whose cuStreamWaitEvent does nothing */
    int64_t refuses_ptx, refuses_launch;
    int64_t kernel_fault, faulty_device; /* a KernelFault, and the one device that has it */
    int64_t bytes[2], most_bytes[2], allocations[2]; /* by Kind */
    int64_t uploaded_bytes, kernels, host_functions;
    int64_t host_waits; /* for work that had not yet run */
    int64_t is_initialised;
    char first_violation[256];
} Controls;

extern Controls controls;

/* Every entry point starts with ENTER and ends with leave or violate. */
typedef enum Needs { NO_INIT, INIT, CONTEXT, CONTEXT_OUTSIDE_CAPTURE } Needs;
CUresult enter(const char *function, Needs needs);
CUresult leave(CUresult result);
CUresult violate(CUresult result, const char *what);
void note_violation(const char *what);
#define ENTER(needs)                                                                               \
    do {                                                                                           \
        CUresult entered = enter(__func__, needs);                                                 \
        if (entered != CUDA_SUCCESS)                                                               \
            return leave(entered);                                                                 \
    } while (0)

/* The rest need the lock. */
void lock(void);
void await_change(void);
void announce_change(void);
CUcontext current_context(void);
int current_device(void);
CUstream new_stream(CUcontext context);
CUresult queue(CUstream stream, Operation operation); /* and leaves */
Mark mark_of_context(CUcontext context);
void wait_on_host(Mark mark);
bool lies_in(const void *data, size_t size, Kind kind, CUcontext context);
void run(const Operation *operation, CUcontext context);

#endif
