/* A call is what one function of Pillow or torch does to an image, with concrete arguments. An
 * operation draws its arguments; a call has them from the user's code. */
#ifndef FL_OPS_CALLS_H
#define FL_OPS_CALLS_H

#include "ops/program.h"

enum { FL_MAX_OPERANDS = FL_MAX_CHANNELS - 1 };

typedef struct FlCall {
    double arg[FL_STEP_ARGS];          /* fl_draw_call checks that none exceeds FL_MAX_SIDE. */
    FlStep *operands[FL_MAX_OPERANDS]; /* These are further images. */
    int operand_count;
    const void *data; /* It is a table, or NULL. */
    size_t data_size;
} FlCall;

/* These are sets of FlDType. */
enum {
    FL_TAKES_ANY = 0,
    FL_TAKES_UINT8 = 1 << FL_UINT8,
    FL_TAKES_FLOAT32 = 1 << FL_FLOAT32,
    FL_TAKES_FLOATS = FL_TAKES_FLOAT32 | 1 << FL_FLOAT16 | 1 << FL_BFLOAT16,
};

typedef struct FlFunction {
    const char *name;
    const char *params; /* It names the call's arguments, separated by spaces. */
    int operand_count;
    unsigned takes;
    /* Adds steps, or fails the draw if the result would not be the library's. Arguments that name
     * a mode or a filter were validated in Python. */
    void (*add)(const FlCall *call, FlDraw *draw);
    int arg_count; /* The registry sets this and the next. */
    struct FlFunction *next;
} FlFunction;

/* Defines a function and makes it known by name. */
#define FL_CALL(identifier, ...)                                                                   \
    static FlFunction identifier##_function = {.name = #identifier, __VA_ARGS__};                  \
    __attribute__((constructor)) static void register_##identifier##_function(void)                \
    {                                                                                              \
        fl_function_register(&identifier##_function);                                              \
    }

void fl_function_register(FlFunction *function);
const FlFunction *fl_function_find(const char *name);

/* Adds the call's steps to a draw with one view. */
void fl_draw_call(FlDraw *draw, const FlFunction *function, const FlCall *call);

/* Reads four arguments: left, top, width and height. */
static inline FlRect fl_call_rect(const double *arg)
{
    return (FlRect){(int)arg[0], (int)arg[1], (int)arg[2], (int)arg[3]};
}

#endif
