/* Holds csrc/cuda/driver.h against cuda.h. Symbols' names are checked by loading the double, which
 * exports each function only under the name that cuda.h gives it.
 *
 * The exception is cuEventElapsedTime: cuda.h now names a _v2 with the same prototype, which older
 * drivers lack. */
#include <cuda.h>

#include "cuda/driver.h"

#define SAME_PROTOTYPE(name, suffix, parameters)                                                   \
    _Static_assert(__builtin_types_compatible_p(__typeof__(name), FlCuResult parameters), #name);
FL_CU_REQUIRED(SAME_PROTOTYPE)
FL_CU_OPTIONAL(SAME_PROTOTYPE)

#define SAME_VALUE(ours, theirs) _Static_assert((int)(ours) == (int)(theirs), #theirs)
SAME_VALUE(FL_CU_SUCCESS, CUDA_SUCCESS);
SAME_VALUE(FL_CU_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY);
SAME_VALUE(FL_CU_NOT_READY, CUDA_ERROR_NOT_READY);
SAME_VALUE(FL_CU_NOT_SUPPORTED, CUDA_ERROR_NOT_SUPPORTED);
SAME_VALUE(FL_CU_HOST_PORTABLE, CU_MEMHOSTALLOC_PORTABLE);
SAME_VALUE(FL_CU_STREAM_NON_BLOCKING, CU_STREAM_NON_BLOCKING);
SAME_VALUE(FL_CU_EVENT_BLOCKING_SYNC, CU_EVENT_BLOCKING_SYNC);
SAME_VALUE(FL_CU_EVENT_DISABLE_TIMING, CU_EVENT_DISABLE_TIMING);
SAME_VALUE(FL_CU_CAPTURE_RELAXED, CU_STREAM_CAPTURE_MODE_RELAXED);
