/* remote.h: the registers of another process's thread, as perf events and ptrace give them. */
#ifndef SONDE_ARCH_REMOTE_H
#define SONDE_ARCH_REMOTE_H

#include <sys/user.h>

#include "arch/arch.h"

/* For `sample_regs_user`. */
uint64_t arch_perf_register_mask(void);

/* `values` has a word for each bit of that mask. */
void arch_from_perf(const uint64_t *values, struct registers *registers);

/* The registers of a thread in a ptrace stop. */
typedef struct user_regs_struct arch_stopped;

void arch_from_ptrace(const arch_stopped *stopped, struct registers *registers);

bool arch_is_in_call(const arch_stopped *stopped);

/* If a system call has failed with EINTR, changes the registers so that it starts again unless a
 * handler runs first. Returns whether it did. */
bool arch_restart_call(arch_stopped *stopped);

/* Having a stopped thread call a function. */

/* The system call that it is in. */
struct arch_call {
    long number; /* Or -1. */
    uint64_t arguments[6];
    long result;
    bool is_entering, will_restart;
    uint64_t thread_pointer;
};

struct arch_call arch_call_of(const arch_stopped *stopped);

/* False if it is running 32-bit code. */
bool arch_can_call(const arch_stopped *stopped);

/* Registers with which it makes an interrupted system call again, without the kernel's help. Only
 * until it returns from a signal frame does the kernel know what is left of a timeout. */
arch_stopped arch_rewind(const arch_stopped *stopped, bool keeps_timeout);

/* A signal frame, which the function returns into. It starts ARCH_FRAME_SKEW bytes past a multiple
 * of ARCH_FRAME_ALIGNMENT, and has the mask at ARCH_FRAME_MASK_AT. */
struct arch_frame {
    uint64_t address;
    uint64_t return_address; /* That of ARCH_SIGNAL_RETURN_CODE. */
    const arch_stopped *stopped;
    uint64_t mask;
    const uint8_t *extended; /* The register set ARCH_EXTENDED_REGISTERS. */
    size_t extended_size;
};

/* Writes up to ARCH_FRAME_SIZE bytes, and returns their count; 0 if the state does not fit. */
size_t arch_build_frame(uint8_t *out, const struct arch_frame *frame);

/* The registers for the call, on the stack below the frame. */
arch_stopped arch_begin_call(const arch_stopped *stopped, uint64_t function,
                             const uint64_t arguments[3], uint64_t frame);

/* Whether `code`, of ARCH_PATTERN_SIZE bytes, is where a thread's first function returns on musl.
 */
bool arch_is_musl_thread_exit(const uint8_t *code);

#endif
