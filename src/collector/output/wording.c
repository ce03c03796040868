#include "collector/output/wording.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "collector/output/python_wording.h"
#include "inspect/program.h"

enum { MOST_NAMED = 5 };

#define NO_PRELOAD                                                                                 \
    ", so the loader refuses to preload the agent, and it has no samples. Run a plain copy of it."

const char wording_memory_denied[] =
    "Sonde may not read the program's memory, so some sleeping threads have cut stacks, and lock "
    "holders are as they were when each wait began. Give sonde CAP_SYS_PTRACE (for a container, "
    "--cap-add SYS_PTRACE), or keep the program under sonde's user and "
    "kernel.yama.ptrace_scope below 2.";

/* Each of these follows the note's name and, if it has one, its pid. */
static const char *const fixed_texts[] = {
    [NOTE_SEGMENT_DAMAGED] =
        /* NOLINTNEXTLINE(bugprone-suspicious-missing-comma): each has its index */
    "overwrote the memory that it shares with Sonde, perhaps through a wild "
    "pointer. Its later samples and its live heap were lost.",
    [NOTE_BLOCKS_GROUPED] =
        "There were too many live blocks to follow each, so small ones were "
        "grouped. What was allocated is unchanged, but where only some of a "
        "stack's blocks were freed, what is live is an estimate. Raise heap-rate "
        "or memory-limit.",
    [NOTE_IDS_SPENT] =
        "The recording has seen more files or stacks than it can number, so new ones "
        "are [unknown] or [folded]. Start a new recording.",
    [NOTE_HISTORY_BEHIND] = "The history fell behind, so for a while its times are less exact. "
                            "Totals are unchanged; a larger memory-limit may help.",
    [NOTE_RING_FULL] = "A ring of perf events was full, so samples may have been dropped. Lower "
                       "cpu-hz, or raise `ulimit -l`.",
    [NOTE_BRIEF_THREADS] =
        "Brief threads ended between the kernel's ticks, as they do on a busy machine. Their CPU "
        "time is from their clocks, and is divided among the stacks that were sampled in them.",
    [NOTE_OTHER_PID_NAMESPACE] = "was not recorded: it is outside the collector's pid namespace.",
    [NOTE_OUT_OF_DESCRIPTORS] =
        "was not recorded: the collector is out of descriptors; raise `ulimit -n`.",
    [NOTE_SEGMENT_MALFORMED] = "was not recorded: its shared memory is malformed.",
    [NOTE_EXEC_UNSEEN] = "ran a program that the agent did not enter, as happens when it is static "
                         "or setuid, has a `sonde run` of its own, or is held back by a seccomp "
                         "filter or a low `ulimit -n` or `-v`. That program has no samples.",
    [NOTE_SINCE_ATTACHING] = "Blocks that were allocated before Sonde attached: the heap is "
                             "counted since attaching.",
    [NOTE_BY_PTRACE] =
        "Threads and processes that lived less than 0.1 s: perf events were refused, "
        "so ptrace took the samples. They are allowed by "
        "kernel.perf_event_paranoid=2, and in a container by --cap-add PERFMON.",
    [NOTE_PYTHON_BY_PTRACE] =
        "The stacks of system time, and threads and processes that lived less than 0.1 s: ptrace "
        "took the samples, to get Python's frames. --runtimes off uses perf events.",
    [NOTE_PYTHON_BY_PERF] = "has no Python frames in the CPU samples that perf events took. Attach "
                            "to that process itself, or record it with the agent.",
    [NOTE_MEMORY_DENIED] = wording_memory_denied,
    [NOTE_NO_THREAD_FOR_WALL] =
        "The collector could not start a thread, so `wall` is empty. Raise `ulimit -u`.",
    [NOTE_RUNTIME_UNREADABLE] =
        "has a JVM or V8 whose layout Sonde does not know, so its code is named only by a perf "
        "map. Run java with -XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions "
        "-XX:+DumpPerfMapAtExit, or node with --perf-basic-prof --interpreted-frames-native-stack.",
    [NOTE_JOINED] = "joined",
    [NOTE_DEADLOCK] = "found a deadlock; `sonde threads` shows it",
    [NOTE_TRACE_DROPPED] = "dropped the trace of a process that has ended",
};

static const char *const obstacle_texts[] = {
    [OBSTACLE_SETUID] = "is setuid" NO_PRELOAD,
    [OBSTACLE_SETGID] = "is setgid" NO_PRELOAD,
    [OBSTACLE_CAPABILITIES] = "has file capabilities" NO_PRELOAD,
    [OBSTACLE_STATIC] =
        "is statically linked, so the agent cannot be loaded into it, and it has no "
        "samples. Link it dynamically (without -static), or use `sonde attach`.",
    [OBSTACLE_FOREIGN] = "was not recorded: it is 32-bit or for another processor, so the agent "
                         "cannot be loaded into it.",
    [OBSTACLE_UNREADABLE] =
        "was not recorded: libsonde.so cannot be read under its root or by its user.",
};

static const char *const code_file_texts[] = {
    [CODE_FILE_NOT_PLAIN] = "it is a link, or not a plain file",
    [CODE_FILE_FOREIGN] = "another user owns it or may write to it",
    [CODE_FILE_UNREADABLE] = "Sonde may not open it",
    [CODE_FILE_LEFT_OVER] = "what it first held is older than the process",
    [CODE_FILE_TOO_LARGE] = "it is too large",
    [CODE_FILE_MALFORMED] = "some of it is malformed",
};

static const char *const ending_texts[] = {[PROCESS_EXITED] = "exited",
                                           [PROCESS_KILLED] = "was killed",
                                           [PROCESS_REPLACED] = "ran another program",
                                           [PROCESS_LEFT] = "stopped recording"};

static const char *const cause_texts[CAUSE_COUNT] = {
    [CAUSE_SIGNAL_BLOCKED] = "A thread had SIGURG, the sampling signal, blocked and pending.",
    [CAUSE_SWITCHED_OFF] = "Sampling was switched off for part of the time.",
    [CAUSE_NO_TIMER] = "The kernel refused a thread its timer.",
    [CAUSE_SIGNAL_REFUSED] =
        "A sandbox or a thread's state ruled out the sampling signal's handler.",
    [CAUSE_DROPPED] = "Samples were dropped because the collector fell behind.",
    [CAUSE_DAMAGED] = "The memory that it shares with Sonde was overwritten.",
    [CAUSE_SHORT_LIVED] = "Threads ended before their first sample from outside; raise cpu-hz.",
    [CAUSE_FOUND_LATE] = "Threads that SIGURG, the sampling signal, does not reach were sampled "
                         "from outside, but not until they were found.",
    [CAUSE_ENDED_UNFOUND] = "Threads that the agent does not know, as from a raw clone, ended "
                            "before they could be sampled from outside; `sonde attach --outside` "
                            "follows them from their start.",
    [CAUSE_OUTSIDE_REFUSED] =
        "SIGURG, the sampling signal, does not reach some threads, and "
        "sampling them from outside was refused; run sonde with sudo, or in a "
        "container add --cap-add PERFMON.",
    [CAUSE_IN_TRANSFER] = "Threads that block in large writes were not stopped for samples, since "
                          "ptrace would cut a write short; perf events need no stop.",
    [CAUSE_SANDBOXED] = "It has a seccomp filter of its own, so it was not stopped for samples; "
                        "`sonde attach` would stop it, and perf events need no stop.",
};

static const char *const not_entered_texts[] = {
    [INJECT_DONE] = "`sonde attach` without --outside records those too",
    [INJECT_GONE] = "it was ending, or starting another program",
    [INJECT_DENIED] = "ptrace was refused; run sonde with sudo, or in a container with --cap-add "
                      "SYS_PTRACE",
    [INJECT_DENIED_BY_YAMA] = "Yama forbids ptrace; run sonde with sudo, or `sudo sysctl "
                              "kernel.yama.ptrace_scope=0`",
    [INJECT_NO_LIBC] = "it is statically linked, or runs on neither glibc nor musl",
    [INJECT_UNKNOWN_LIBC] =
        "the agent does not know its libc; it needs musl, or glibc 2.17 or later",
    [INJECT_FILTER_UNREADABLE] =
        "it has a seccomp filter that could kill it for the agent's system "
        "calls; with sudo, sonde reads the filter to see",
    [INJECT_FILTER_MAY_KILL] = "its seccomp filter could kill it for the agent's system calls",
    [INJECT_SHADOW_STACK] = "it uses a shadow stack",
    [INJECT_NO_MOMENT] = "no thread came to a place where it was safe to load the agent; try again",
    [INJECT_NOT_LOADED] = "its loader refused the agent, as it may when descriptors or static "
                          "thread-local storage have run out",
    [INJECT_OTHER_AGENT] = "it has the agent of another release of Sonde",
    [INJECT_TAKEN] = "another collector records it",
    [INJECT_UNREACHABLE] = "its agent cannot reach the collector, as from a network namespace that "
                           "sonde may not enter",
};

const char *wording_not_entered(enum inject_result cause)
{
    return not_entered_texts[cause];
}

static const char *flag_text(enum wire_flag flag)
{
    switch (flag) {
    case WIRE_LIBC_HIDDEN:
        return "has libc before libsonde.so, so its allocations, locks and waits are not seen. Put "
               "-lsonde first among its libraries, or start it with `sonde run`.";
    case WIRE_STOPPED_BY_SANDBOX:
        return "entered seccomp's strict mode, and nothing after that was recorded. Its live heap "
               "is that of that moment, and may have been freed.";
    case WIRE_CALLS_DISPATCHED:
        return "gets no sampling signal in a thread while that used Syscall User Dispatch for "
               "libc's "
               "calls too, since no signal handler could have returned. Any CPU samples of that "
               "are from outside.";
    case WIRE_STORAGE_UNDER_KEY:
        return "gets no sampling signal in a thread whose stack is under a protection key, since "
               "the "
               "kernel would kill it at any signal. Any CPU samples of that are from outside.";
    default:
        return "gets no sampling signal: the kernel refused the agent a handler for SIGURG, as a "
               "seccomp filter may. Any CPU samples are from outside.";
    }
}

static void put_note(struct buffer *out, const struct note *note)
{
    int64_t number = note->numbers[0];
    if (note->name != NULL)
        buffer_printf(out, note->pid != 0 ? "%s (pid %d) " : "%s ", note->name, note->pid);
    switch (note->kind) {
    case NOTE_WARNING:
    case NOTE_BLIND_SPOT:
        buffer_puts(out, note->detail ? note->detail : "Further notes like these were left out.");
        break;
    case NOTE_TOO_MANY_RESOURCES:
        buffer_printf(out, "Only the program's first %" PRId64 " resource profiles were recorded.",
                      number);
        break;
    case NOTE_SEGMENT_UNMAPPED:
        buffer_printf(out, "was not recorded: the collector cannot map its shared memory: %s.",
                      strerror((int)number));
        break;
    case NOTE_NOT_FOLLOWED:
        buffer_printf(out, "was not recorded: %s. %s", strerror((int)number),
                      number == EMFILE ? "Raise `ulimit -Hn`." : "Run sonde with sudo.");
        break;
    case NOTE_FROM_OUTSIDE:
        buffer_printf(out,
                      "The heap and the holders of contended locks: the program was read from "
                      "outside%s %s.",
                      number == INJECT_DONE ? "." : ", since", not_entered_texts[number]);
        break;
    case NOTE_NOT_ENTERED:
        buffer_printf(out,
                      "was read from outside, without its heap and the holders of contended locks, "
                      "since %s.",
                      not_entered_texts[number]);
        break;
    case NOTE_OBSTACLE:
        buffer_puts(out, obstacle_texts[number]);
        break;
    case NOTE_SAMPLED_INSTEAD:
        buffer_printf(out,
                      "%s, so it was read from outside, without its heap and the holders of "
                      "contended locks.",
                      number == OBSTACLE_STATIC ? "is statically linked"
                                                : "was started without the agent");
        break;
    case NOTE_PYTHON:
        python_put_note(out, note);
        break;
    case NOTE_AGENT_FLAG:
        buffer_puts(out, flag_text(number));
        break;
    case NOTE_TOO_MANY_TRACED:
        buffer_printf(
            out, "The trace leaves out threads and fibers beyond %" PRId64 " at one time.", number);
        break;
    case NOTE_CODE_FILE:
        buffer_printf(out, "may lack names from %s: %s.", note->detail, code_file_texts[number]);
        break;
    case NOTE_ENDED:
        buffer_puts(out, ending_texts[number]);
        break;
    case NOTE_FOLDED:
        buffer_printf(out, "folded rare stacks: %s became %s", text_bytes(number).text,
                      text_bytes(note->numbers[1]).text);
        break;
    default:
        buffer_puts(out, fixed_texts[note->kind]);
    }
}

void wording_add_note(struct warnings *sentences, const struct note *note)
{
    struct buffer text = {0};
    put_note(&text, note);
    warnings_add_once(sentences, "%s", buffer_text(&text));
    buffer_free(&text);
}

void wording_print_note(struct note *note)
{
    struct warnings sentence = {0};
    wording_add_note(&sentence, note);
    say("%s", sentence.lines.items[0]);
    warnings_free(&sentence);
}

void wording_add_shortfalls(struct warnings *sentences, struct dictionary *dictionary,
                            const cpu_accounts *accounts)
{
    struct buffer text = {0};
    for (size_t i = 0; i < accounts->count && i < MOST_NAMED; i++, text.size = 0) {
        const struct cpu_account *account = &accounts->items[i];
        const char *name = dictionary_text(dictionary, account->name);
        if (account->processes == 1)
            buffer_printf(&text, "%s (pid %d)", name, account->pid);
        else
            buffer_printf(&text, "%" PRId64 " processes named %s", account->processes, name);
        buffer_printf(&text, " used %s of CPU time, of which %s is in samples.",
                      text_duration((int64_t)account->used_ns).text,
                      account->sampled_ns > 0 ? text_duration((int64_t)account->sampled_ns).text
                                              : "none");
        for (int cause = 0; cause < CAUSE_COUNT; cause++)
            if (account->causes >> cause & 1)
                buffer_printf(&text, " %s", cause_texts[cause]);
        warnings_add(sentences, "%s", buffer_text(&text));
    }
    buffer_free(&text);
    if (accounts->count > MOST_NAMED)
        warnings_add(sentences, "Other names whose processes also fall short: %zu.",
                     accounts->count - MOST_NAMED);
}

void wording_note(struct store *store, enum note_kind kind, const char *format, ...)
{
    char *sentence = FORMAT_ARGUMENTS(format);
    notes_add(&store->notes, (struct note){kind, .detail = sentence});
    free(sentence);
}

void wording_log(const struct store *store, const char *format, ...)
{
    if (!store->notes.is_verbose)
        return;
    char *line = FORMAT_ARGUMENTS(format);
    say("%s", line);
    free(line);
}
