/* Reads the process's limits on its address space (`ulimit -v`) and on its data (`ulimit -d`). */
#ifndef FL_BASE_MEMORY_LIMITS_H
#define FL_BASE_MEMORY_LIMITS_H

#include <stdbool.h>
#include <stdint.h>

/* Returns the lower of the two limits in bytes, or UINT64_MAX if there is none. */
uint64_t fl_memory_limit(void);

/* Returns whether a cache that holds `held` bytes may take `more`. A cache that grew until an
 * allocation failed would make the rest of the program fail too. It must therefore leave as much
 * free as it holds, or a quarter of the limit if that is less. */
bool fl_memory_can_spare(uint64_t held, uint64_t more);

#endif
