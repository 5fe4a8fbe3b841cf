/* Computes one vertex of the graph: copies the steps that lead to it into a trace, runs that
 * without the graph's lock, and keeps the pixels that other images will need. */
#ifndef FL_ENGINE_GRAPH_COMPUTATION_H
#define FL_ENGINE_GRAPH_COMPUTATION_H

#include "engine/graph/vertex.h"

typedef struct FlTask FlTask;

typedef struct FlComputation {
    FlTask *tasks; /* There is one for each step, inputs first. */
    int task_count;
    FlTrace trace;
    FlScratch *scratch;
    FlTile result;      /* It lives until the end, or the thread's next use of its scratch. */
    FlVertex *declined; /* It borrows the source that made a run give FL_DECLINED. */
} FlComputation;

/* Needs the lock. With `keeps`, the vertex keeps all its pixels, and the last image of the user's
 * before it keeps those that were needed, since a statistic usually decides that one's next step.
 * Even after a failure, which is
 * for lack of memory, the computation must be ended. */
bool fl_computation_begin(FlComputation *computation, FlVertex *vertex, bool keeps);

/* Does not need the lock. What is kept goes into memory from `pool`. */
FlStatus fl_computation_run(FlComputation *computation, FlPool *pool);

/* Needs the lock. */
void fl_computation_end(FlComputation *computation);

#endif
