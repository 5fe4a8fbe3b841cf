/* Runs the stages of one sample. After the fetch, they are draw, decode, run and write. */
#ifndef FL_ENGINE_SAMPLE_H
#define FL_ENGINE_SAMPLE_H

#include "engine/batch.h"
#include "engine/fetch.h"

/* Runs the stages that follow fl_fetch, whose arena must not change meanwhile. It runs on the
 * calling thread, and resets that thread's scratch memory. It sets the sample's status, message and
 * results, and returns the state that the sample should take. */
FlSampleState fl_sample_compute(FlBatch *batch, int slot, const FlFetched *fetched,
                                FlStopwatch *watch);

/* Finds the canvas of a fetched sample that draws in order. Returns FL_SAMPLE_UNDRAWN, or else as
 * fl_sample_compute does. */
FlSampleState fl_sample_size(FlSample *sample, const FlFetched *fetched, FlStopwatch *watch);

/* Moves the batch's generators past these samples, the first of which has the turn. Returns how
 * many drew. If that is not all, the next one has failed, and has its status and message. */
int fl_sample_draw_in_order(FlBatch *batch, int first, int count, FlStopwatch *watch);

/* Fetches and computes, both in the thread's scratch memory. */
FlSampleState fl_sample_run(FlBatch *batch, int slot, FlStopwatch *watch);

#endif
