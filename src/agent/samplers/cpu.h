/* cpu.h: turns the sampling signal into CPU samples. */
#ifndef SONDE_AGENT_SAMPLERS_CPU_H
#define SONDE_AGENT_SAMPLERS_CPU_H

#include <signal.h>

/* Signal-safe: for signals_start. It keeps errno, and runs with every signal blocked. */
void cpu_on_signal(int number, siginfo_t *info, void *context);

/* Signal-safe. Registers a new thread with the recording, and samples what starting it has cost. */
void cpu_begin_thread(void);

#endif
