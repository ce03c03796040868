/* trace_check TRACE: runs every analysis on the trace, and fails if a rule is broken. */
#include "trace/invariants.h"

int main(int argc, char **argv)
{
    struct error err = {"usage: trace_check TRACE"};
    struct trace *trace = argc == 2 ? trace_open(argv[1], &err) : NULL;
    bool sound = trace != NULL && invariants_check(trace, &err);
    if (!sound)
        say("%s", err.message);
    trace_close(trace);
    return !sound;
}
