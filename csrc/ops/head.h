/* A program's head is its first operations, whose result is the same at every visit to a sample and
 * can therefore be cached. */
#ifndef FL_OPS_HEAD_H
#define FL_OPS_HEAD_H

#include "base/hash.h"
#include "ops/program.h"

/* Returns how many of the root's children are in the head. */
int fl_head_length(const FlNode *root);

/* Hashes all that the head's pixels depend on, except the image. */
FlHash fl_head_hash(const FlNode *root);

/* Returns the step whose result is worth caching, among those up to the head's last. */
FlStep *fl_head_cut(const FlTrace *trace);

#endif
