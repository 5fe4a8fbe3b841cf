/* A program's head: its first operations, whose result is the same at every visit to a sample and
 * can therefore be cached. */
#ifndef FL_OPS_HEAD_H
#define FL_OPS_HEAD_H

#include "base/hash.h"
#include "ops/program.h"

/* How many of the root's children it has. */
int fl_head_length(const FlNode *root);

/* Covers all that the head's pixels depend on, but the image. */
FlHash fl_head_hash(const FlNode *root);

/* The step whose result is worth keeping, of those up to the head's last. */
FlStep *fl_head_cut(const FlTrace *trace);

#endif
