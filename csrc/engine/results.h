/* The last stage of a sample: from a trace that has run into its batch's outputs. */
#ifndef FL_ENGINE_RESULTS_H
#define FL_ENGINE_RESULTS_H

#include "engine/batch.h"

/* With FL_INVALID the trace has the message. The batch owns any block that a result needs. */
FlStatus fl_write_results(FlBatch *batch, int slot, FlTrace *trace, FlArena *arena);

#endif
