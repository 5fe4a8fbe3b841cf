/* A qemu plugin that counts the instructions of a single-threaded program, by function. It counts
 * from a call of start_counting to one of stop_counting, and then prints each block's share.
 *
 * Debian ships no header for plugins, so the few functions that this needs are declared here. */
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct TranslationBlock TranslationBlock;
typedef struct Instruction Instruction;
typedef void OnTranslation(uint64_t plugin, TranslationBlock *block);
typedef void OnExecution(unsigned processor, void *context);

void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t plugin, OnTranslation *callback);
void qemu_plugin_register_vcpu_tb_exec_cb(TranslationBlock *block, OnExecution *callback, int flags,
                                          void *context);
size_t qemu_plugin_tb_n_insns(const TranslationBlock *block);
Instruction *qemu_plugin_tb_get_insn(const TranslationBlock *block, size_t index);
const char *qemu_plugin_insn_symbol(const Instruction *instruction);

/* qemu 9 refuses version 1, and earlier releases know no other. */
#ifndef QEMU_RELEASE
#define QEMU_RELEASE 7
#endif
int qemu_plugin_version = QEMU_RELEASE < 9 ? 1 : 2;

/* A block is a run of instructions that is entered at its first and left at its last. */
typedef struct Block {
    const char *function;
    uint64_t instructions, runs;
    struct Block *next;
} Block;

static Block *blocks;

static void count(unsigned processor, void *block)
{
    (void)processor;
    ((Block *)block)->runs++;
}

static void start_or_stop(unsigned processor, void *marker)
{
    (void)processor;
    bool stops = strcmp(((Block *)marker)->function, "stop_counting") == 0;
    for (Block *block = blocks; block; block = block->next) {
        if (stops && block->runs)
            printf("count %" PRIu64 " %s\n", block->runs * block->instructions, block->function);
        block->runs = 0;
    }
    fflush(stdout);
}

static void translate(uint64_t plugin, TranslationBlock *translation)
{
    (void)plugin;
    const char *function = qemu_plugin_insn_symbol(qemu_plugin_tb_get_insn(translation, 0));
    Block *block = malloc(sizeof *block);
    if (!block)
        abort();
    /* qemu knows only the program's own symbols. */
    *block = (Block){function ? function : "(libraries)", qemu_plugin_tb_n_insns(translation), 0,
                     blocks};
    blocks = block;
    bool is_marker = strcmp(block->function, "start_counting") == 0 ||
                     strcmp(block->function, "stop_counting") == 0;
    qemu_plugin_register_vcpu_tb_exec_cb(translation, is_marker ? start_or_stop : count, 0, block);
}

int qemu_plugin_install(uint64_t plugin, const void *info, int argc, char **argv)
{
    (void)info, (void)argc, (void)argv;
    qemu_plugin_register_vcpu_tb_trans_cb(plugin, translate);
    return 0;
}
