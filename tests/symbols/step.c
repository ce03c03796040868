/* Runs a program that is not position-independent. Between two SIGWINCHes to its first thread, it
 * unwinds that thread at every instruction. Prints each stack once, root first, as NAME:LINE ...
 *
 * usage: symbol_step PROGRAM [ARGUMENT...]
 */
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "arch/remote.h"
#include "base/intern.h"
#include "inspect/remote_unwind.h"
#include "symbols/symbols.h"

static bool find_module(void *context, uint64_t address, struct remote_module *module)
{
    struct span all = {1, UINT32_MAX};
    *module = (struct remote_module){.symbols = context, .range = all, .text = all};
    return span_holds(all, address, 1);
}

static void put_stack(pid_t pid, struct symbol_module *module, struct buffer *out)
{
    arch_stopped stopped;
    struct registers registers;
    if (!arch_get_registers(pid, &stopped))
        exit(1);
    arch_from_ptrace(&stopped, &registers);
    const uint64_t *value = registers.value;
    if (value[ARCH_PC] > UINT32_MAX) /* The vDSO. */
        return;
    struct remote_stack stack;
    remote_unwind(&(struct remote_thread){.tid = pid,
                                          .pc = value[ARCH_PC],
                                          .sp = value[ARCH_SP],
                                          .fp = value[ARCH_FP],
                                          .link = value[ARCH_LR],
                                          .has_fp = true,
                                          .is_exact = true,
                                          .find_module = find_module,
                                          .context = module},
                  &stack);
    if (stack.is_truncated)
        buffer_puts(out, "[truncated]:0 ");
    while (stack.count-- > 0) {
        struct symbol_chain chain = symbol_lookup(module, (uint32_t)stack.frames[stack.count]);
        for (uint32_t i = chain.count; i-- > 0;)
            buffer_printf(out, "%s:%d ", chain.frames[i].name, chain.frames[i].line);
    }
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return 2;
    pid_t pid = fork();
    if (pid == 0) {
        ptrace(PTRACE_TRACEME, 0, NULL, NULL);
        execv(argv[1], argv + 1);
        _exit(127);
    }
    struct symbolizer *symbolizer = symbolizer_create();
    struct symbol_module *module =
        symbolizer_open(symbolizer, &(struct symbol_source){.path = argv[1]});
    struct intern seen = {0};
    struct buffer line = {0};
    int status = 0;
    uint32_t printed = 0;
    for (bool is_stepping = false; waitpid(pid, &status, 0) == pid && WIFSTOPPED(status);) {
        is_stepping ^= WSTOPSIG(status) == SIGWINCH;
        line.size = 0;
        if (is_stepping)
            put_stack(pid, module, &line);
        if (line.size > 0 && intern_add(&seen, line.data, line.size) >= printed) {
            puts(buffer_text(&line));
            fflush(stdout);
            printed++;
        }
        ptrace(is_stepping ? PTRACE_SINGLESTEP : PTRACE_CONT, pid, NULL, NULL);
    }
    buffer_free(&line);
    intern_free(&seen);
    symbolizer_destroy(symbolizer);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}
