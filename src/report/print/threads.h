/* threads.h: a thread dump as text or as JSON. Not signal-safe. */
#ifndef SONDE_REPORT_PRINT_THREADS_H
#define SONDE_REPORT_PRINT_THREADS_H

#include "profile/thread_dump.h"

thread_dump_printer print_thread_dump;

#endif
