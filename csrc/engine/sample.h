/* The stages of one sample: read, draw, decode, run, write. */
#ifndef FL_ENGINE_SAMPLE_H
#define FL_ENGINE_SAMPLE_H

#include "engine/batch.h"

/* Runs on the calling thread, with scratch memory that the thread keeps until it ends. Sets the
 * sample's status, message and results, and returns the state that it should take. */
FlSampleState fl_sample_run(FlBatch *batch, int slot, FlStopwatch *watch);

#endif
