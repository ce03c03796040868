/* witness.h: tells whether a signal that we got was sent to our whole process group.
 *
 * The kernel does not say, so two idle children with all signals blocked are asked what they have
 * pending. One is in our group and one is not. They are otherwise alike, so whoever picks processes
 * by name or by program, as pkill and pidof do, hits both. Not signal-safe.
 */
#ifndef SONDE_CLI_RECORD_WITNESS_H
#define SONDE_CLI_RECORD_WITNESS_H

#include <signal.h>
#include <stdbool.h>

struct witness {
    pid_t pid;
    int link; /* -1 if it could not start, or has stopped answering. */
};

struct witnesses {
    struct witness outside, inside;
};

/* All signals must be blocked. The children end when this process does. */
void witnesses_start(struct witnesses *witnesses);

/* Ask about every signal that is taken, so that the children forget it too. False when in doubt. */
bool witnesses_saw_group_signal(struct witnesses *witnesses, const siginfo_t *info);

void witnesses_stop(struct witnesses *witnesses);

#endif
