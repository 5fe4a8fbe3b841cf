/* The last stage of a sample writes the results of its trace into the batch's outputs. */
#ifndef FL_ENGINE_RESULTS_H
#define FL_ENGINE_RESULTS_H

#include "engine/batch.h"

/* If this returns FL_INVALID, the trace holds the message. The batch owns any block that a result
 * needs. */
FlStatus fl_write_results(FlBatch *batch, int slot, FlTrace *trace, FlArena *arena);

#endif
