#include "report/findings/crashes.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

static bool is_crash_signal(int64_t number)
{
    return number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE ||
           number == SIGABRT;
}

void findings_add_crashes(struct findings_builder *builder)
{
    const struct metadata *metadata = &builder->metadata;
    if (metadata->ending == METADATA_SIGNALED && is_crash_signal(metadata->ending_code) &&
        metadata->crashed_pid == 0 && builder->recording_count <= 1)
        findings_add_remark(builder, FINDING_ALERT, "crash", "Crash",
                            "the program (pid %" PRId64 ") died of SIG%s, and Sonde did not see "
                            "where, as when the signal is blocked or has a handler. The samples "
                            "below do not show the place either: use a core dump",
                            metadata->pid, sigabbrev_np((int)metadata->ending_code));
    VEC_EACH (sentence, &metadata->crash.lines)
        findings_add_remark(builder, FINDING_ALERT, "crash", "Crash", "%s", *sentence);
    int64_t more = metadata->crashed_processes - (int64_t)metadata->crash.lines.count;
    if (more > 0 && builder->recording_count <= 1)
        findings_add_remark(builder, FINDING_ALERT, "crash", "Crash",
                            "%" PRId64 " more process%s crashed; each place is named once", more,
                            more == 1 ? "" : "es");
}
