/* Rewrites a trace for an image that its decoder shrinks in the DCT domain. */
#ifndef FL_OPS_DRAFT_H
#define FL_OPS_DRAFT_H

#include "ops/trace.h"

/* Lets a decoder shrink the image where the trace then resizes it by twice as much or more.
 * Rewrites the trace for the shrunk image and returns the factor: 1, 2, 4 or 8. */
int fl_trace_draft(FlTrace *trace);

#endif
