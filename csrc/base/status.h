/* How a stage of a sample ended. */
#ifndef FL_BASE_STATUS_H
#define FL_BASE_STATUS_H

typedef enum FlStatus {
    FL_OK,
    FL_DECLINED, /* Not certain to match the reference: the next, more general reader decides. */
    FL_INVALID,  /* The transform cannot apply to this sample; comes with a message. */
    FL_NO_MEMORY,
} FlStatus;

#endif
