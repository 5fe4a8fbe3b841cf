/* What the store's tests share. Values are numbered, and each number has its own key and bytes. */
#ifndef TESTS_STORE_FIXTURE_H
#define TESTS_STORE_FIXTURE_H

#include <sys/types.h>

#include "io/store.h"
#include "io/store/segment.h"
#include "support/check.h"
#include "support/random.h"

#define MIB (UINT64_C(1) << 20)
#define PLENTY (1024 * MIB)

/* Runs in a process of its own, whose directory is empty. */
#define RUN(test) run_test(#test, test)
void run_test(const char *name, void (*test)(void));
void run_fault_tests(void);
void run_demand_tests(void);

#define FOLDER "cache/kind"
FlStore *open_store(uint64_t disk_bytes, uint64_t memory_bytes);

/* Values have up to 2000 bytes. */
void put_values(FlStore *store, int first, int count);
/* Fails the test if any value is wrong. */
int count_found(FlStore *store, int first, int count);
/* As a later run would. */
int count_found_on_disk(int first, int count);
/* Puts those that are missing, as an epoch does, and returns how many were not. It passes
 * over those that the store does not want. */
int visit_values(FlStore *store, int first, int count);

/* The child ends without releasing anything, as a data loader's worker does. */
pid_t start_child(void (*body)(FlStore *store, int number), FlStore *store, int number);
void join_child(pid_t child);

FlStoreUsage folder_usage(void);
size_t count_segments(void);
/* Makes all segments look as if nobody had used them for a day. */
void age_segments(void);

#endif
