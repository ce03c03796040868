/* session.h: what the `sonde trace` commands share: the source, the time range, and the choice
 * of threads. Not signal-safe. */
#ifndef SONDE_CLI_TRACE_SESSION_H
#define SONDE_CLI_TRACE_SESSION_H

#include "cli/arguments.h"
#include "cli/output.h"
#include "trace/profiles.h"
#include "trace/related.h"

#define TRACE_SOURCE_HELP                                                                          \
    "SOURCE is a trace file, a recording folder, -, a URL or pid:N. Times count from the start "   \
    "of the trace."

struct trace_options {
    struct trace_range range;
    int64_t seconds;
};

struct choice_options {
    const char *group;
    text_list threads;
};

extern const struct option_group trace_option_group;       /* For a struct trace_options. */
extern const struct option_group choice_option_group;      /* For a struct choice_options. */
extern const struct option_group depth_option_group;       /* For an int64_t. */
extern const struct option_group output_file_option_group; /* For a struct output_options. */

/* Start with TRACE_SESSION, and parse the options into its members. */
struct trace_session {
    struct arguments args;
    struct trace_options options;
    struct choice_options choice;
    struct output_options output;
    int64_t depth;
    struct trace *trace;
    struct trace_table *table; /* Only once an id or a group was looked up. */
    VEC(uint32_t) rows;
    struct buffer out;
    struct error err;
    int status;
};

#define TRACE_SESSION                                                                              \
    {                                                                                              \
        .options.range = {0, INT64_MAX}, .depth = 2                                                \
    }

/* Opens the source that the first operand names, and prints its warnings. `ids` is how many
 * more operands there must be. Like the next three, returns false having set `status`. */
bool session_open(struct trace_session *session, int ids);

/* The row of the thread that `word` names: its id, or a name that it alone has. */
bool session_find(struct trace_session *session, const struct trace_table *table, const char *word,
                  uint32_t *row);

/* Fills the empty `relatives` for the thread that `word` names, and sets `table`. */
bool session_relate(struct trace_session *session, const char *word, trace_relatives *relatives);

/* The range, and the threads that --group and --thread choose. */
bool session_select(struct trace_session *session, struct trace_selection *selection);

/* Prints `err`, and returns false. */
bool session_fail(struct trace_session *session);

/* Warns if the range holds lost events. */
void session_warn_of_loss(const struct trace_table *table);

/* Writes `out`, unless something failed, and frees the session. Returns the exit status. */
int session_finish(struct trace_session *session);

/* Appends "ID (NAME)". */
void put_thread(struct buffer *out, const struct trace_thread *thread);

/* Appends "--from … --to …", exactly. */
void put_range(struct buffer *out, int64_t from, int64_t to);

/* Appends the stack, a frame on each line, or as a JSON array of functions, leaf first. */
void put_stack(struct buffer *out, const struct trace *trace, uint32_t stack, const char *indent);
void put_stack_json(struct json *json, const struct trace *trace, uint32_t stack);

#endif
