/* failure.h: why this thread's last call failed. Not signal-safe. */
#ifndef SONDE_AGENT_START_FAILURE_H
#define SONDE_AGENT_START_FAILURE_H

#include <stdbool.h>

/* Notes an errno value and a message, which is the strings joined. Returns false. */
#define FAIL(code, ...) failure_set(code, (const char *const[]){__VA_ARGS__, 0})
bool failure_set(int code, const char *const *parts);

/* Notes the negated errno value that a KERNEL call gave, as "WHAT: its text". Returns false. */
bool failure_of_kernel(long result, const char *what);

/* The errno value. */
int failure_code(void);

/* The message; "" if nothing has failed. */
const char *failure_message(void);

/* For a public call: 0 if `succeeded`, else -1 with errno set. */
int failure_result(bool succeeded);

/* Prints "sonde: FIRST SECOND" on the host's stderr. */
void failure_warn(const char *first, const char *second);

#endif
