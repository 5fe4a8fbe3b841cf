/* Says how a stage of a sample ended. */
#ifndef FL_BASE_STATUS_H
#define FL_BASE_STATUS_H

typedef enum FlStatus {
    FL_OK,
    /* The result might differ from the reference, so the next, more general reader decides. */
    FL_DECLINED,
    FL_INVALID, /* The transform cannot apply to this sample. A message says why. */
    FL_NO_MEMORY,
} FlStatus;

#endif
