/* The loop behind TIME. It counts this thread's processor time, so other work matters little. */
#include "base/clock.h"
#include "kernels/harness.h"

enum { TURNS = 15, SHORTEST_TURN_NS = 2000000 };

static struct {
    const char *label;
    Random random;
    size_t mark;
    /* The first turn, at the best level, doubles `repeats` until it lasts long enough. */
    int turn, level;
    long repeats, left;
    int64_t started;
    double best[FL_CPU_LEVELS]; /* nanoseconds a repeat */
} timer;

static int64_t thread_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * FL_NS_PER_SECOND + now.tv_nsec;
}

static void start_turn(Trial *trial)
{
    fl_cpu_cap((FlCpuLevel)timer.level);
    trial->random = timer.random;
    timer.left = timer.repeats;
    timer.started = thread_ns();
}

static void print_times(void)
{
    printf("  %-44s", timer.label);
    for (FlCpuLevel level = FL_CPU_C; level <= fl_cpu_supported(); level++)
        printf(" %s %9.2f us ", fl_cpu_name(level), timer.best[level] / 1000);
    printf("\n");
}

/* False after the last one. */
static bool end_turn(void)
{
    int64_t elapsed = thread_ns() - timer.started;
    if (timer.turn == 0 && elapsed < SHORTEST_TURN_NS) {
        timer.repeats *= 2;
        return true;
    }
    double mean = (double)elapsed / (double)timer.repeats;
    if (timer.turn <= 1 || mean < timer.best[timer.level])
        timer.best[timer.level] = mean;
    if (++timer.level <= (int)fl_cpu_supported())
        return true;
    timer.level = FL_CPU_C;
    return ++timer.turn <= TURNS;
}

void timer_start(Trial *trial, const char *label)
{
    timer.label = label;
    timer.random = trial->random;
    timer.mark = fl_arena_mark(trial->arena);
    timer.turn = 0;
    timer.level = fl_cpu_supported();
    timer.repeats = 1;
    start_turn(trial);
}

bool timer_continues(Trial *trial)
{
    fl_arena_rewind(trial->arena, timer.mark);
    if (timer.left == 0) {
        if (!end_turn()) {
            print_times();
            return false;
        }
        start_turn(trial);
    }
    timer.left--;
    return true;
}
