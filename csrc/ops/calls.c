#include "ops/calls.h"

#include <math.h>
#include <string.h>

static FlFunction *registry; /* It is written only while the library loads. */

void fl_function_register(FlFunction *function)
{
    function->arg_count = function->params[0] != '\0';
    for (const char *letter = function->params; *letter; letter++)
        function->arg_count += *letter == ' ';
    function->next = registry;
    registry = function;
}

const FlFunction *fl_function_find(const char *name)
{
    const FlFunction *function = registry;
    while (function && (function->name[0] != name[0] || strcmp(function->name, name) != 0))
        function = function->next;
    return function;
}

void fl_draw_call(FlDraw *draw, const FlFunction *function, const FlCall *call)
{
    if (function->takes != FL_TAKES_ANY && !(function->takes & 1U << draw->canvas.dtype))
        fl_draw_fail(draw, "%s is not native on values of this type", function->name);
    for (int i = 0; i < function->arg_count; i++)
        if (!(fabs(call->arg[i]) <= FL_MAX_SIDE))
            fl_draw_fail(draw, "%s is not native with the argument %g", function->name,
                         call->arg[i]);
    if (draw->status == FL_OK)
        function->add(call, draw);
}
