/* The graph holds the images that a user's code has asked for, and that may never be computed.
 *
 * A trace lives for one sample, in an arena. Here each step is a vertex that lives for as long as
 * an image depends on it, so steps can be added one call at a time. One lock of the caller's
 * guards all vertices, and each function here needs it unless it says otherwise. What a vertex
 * stands for never changes, so its step and origin may be read without the lock. */
#ifndef FL_ENGINE_GRAPH_VERTEX_H
#define FL_ENGINE_GRAPH_VERTEX_H

#include "engine/graph/origin.h"

typedef struct FlVertex FlVertex;

/* Leads from a vertex to one of its inputs. */
typedef struct FlEdge {
    FlVertex *from, *to;  /* It holds a reference to `to`. */
    struct FlEdge *next;  /* It links the edges that lead to `to`. */
    struct FlEdge **link; /* This is what points here in that list. */
} FlEdge;

struct FlVertex {
    int references;
    int handles;     /* This many references stand for an image of the user's. */
    FlStep step;     /* It is linked to nothing, and in a source it has no primitive. */
    FlOrigin origin; /* Only a source has one. */
    FlKept kept;
    FlEdge *readers; /* This is the first of the edges that lead here. */
    /* Computing it takes about this many bytes. The limit on that also bounds all recursion. */
    double weight;
    double pixels_made; /* It sums all computations so far. */
    uint64_t visit;     /* It numbers the last computation that reached it. */
    int place;          /* This is its place in that computation. */
    FlVertex *next_dead;
    int input_count;
    FlEdge inputs[]; /* The step's data follows them. */
};

/* Returns a source with one reference, which takes over `origin` and `kept`. When out of memory it
 * releases them and returns NULL. The lock must be free. */
FlVertex *fl_vertex_new_source(FlCanvas canvas, FlOrigin origin, FlKept kept);

/* Returns whether steps may still follow. If not, the caller must first have it kept whole. */
bool fl_vertex_has_room(const FlVertex *vertex);

/* Copies a drawn trace's steps into the graph. Its first `source_count` steps, which it has
 * instead of sources, stand for `sources`. Sets `views` to a new reference for each of its views.
 * Returns false when out of memory. */
bool fl_vertex_extend(FlTrace *trace, FlVertex *const *sources, int source_count, FlVertex **views);

/* Takes over `kept`. A vertex that keeps all its pixels lets go of what they were made from. */
void fl_vertex_keep(FlVertex *vertex, FlKept kept);

FlVertex *fl_vertex_retain(FlVertex *vertex);
void fl_vertex_release(FlVertex *vertex);

/* Returns a list of the vertices that have lost their last reference since the last call. */
FlVertex *fl_vertex_take_dead(void);
/* Frees that list. The lock must be free, since releasing an origin may run its owner's code. */
void fl_vertex_free_dead(FlVertex *list);

#endif
