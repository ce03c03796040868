#include <stdio.h>

#include "base/json.h"
#include "base/text.h"
#include "cli/arguments.h"
#include "cli/output.h"
#include "load/local.h"

enum { MINUTE = 60, HOUR = 60 * MINUTE, DAY = 24 * HOUR };

static struct short_text age(long seconds)
{
    struct short_text result;
    if (seconds >= DAY)
        snprintf(result.text, sizeof result.text, "%dd%02ldh", (int)(seconds / DAY),
                 seconds % DAY / HOUR);
    else
        snprintf(result.text, sizeof result.text, "%ld:%02ld:%02ld", seconds / HOUR,
                 seconds % HOUR / MINUTE, seconds % MINUTE);
    return result;
}

static void put_table(struct buffer *out, const struct local_collectors *found)
{
    static const char row[] = "%7d %9d %6u %8s  %s%s\n";
    buffer_printf(out, "%7s %9s %6s %8s  %s\n", "PID", "COLLECTOR", "UID", "AGE", "COMMAND");
    VEC_EACH (collector, &found->all) {
        VEC_EACH (process, &collector->processes)
            buffer_printf(out, row, process->pid, collector->pid, collector->owner,
                          age(process->seconds).text,
                          process == collector->processes.items ? "" : "  ",
                          *process->command != '\0' ? process->command : process->name);
    }
}

static void put_json(struct buffer *out, const struct local_collectors *found)
{
    struct json json = {.out = out};
    json_begin_object(&json, NULL);
    json_begin_array(&json, "processes");
    VEC_EACH (collector, &found->all) {
        VEC_EACH (process, &collector->processes) {
            json_begin_object(&json, NULL);
            json_int(&json, "pid", process->pid);
            json_int(&json, "parent", process->parent);
            json_int(&json, "collector", collector->pid);
            json_int(&json, "uid", collector->owner);
            json_int(&json, "age_seconds", process->seconds);
            json_string(&json, "name", process->name);
            json_string(&json, "command", process->command);
            json_end_object(&json);
        }
    }
    json_end_array(&json);
    json_end_object(&json);
    buffer_putc(out, '\n');
}

static int run_ps(int argc, char **argv)
{
    struct output_options output = {0};
    struct arguments args;
    if (!arguments_parse(&args, argc, argv, (void *[]){&output}))
        return args.status;
    if (args.count > 0)
        return arguments_reject(&args, "ps takes no operand");
    struct local_collectors found = {0};
    struct error err;
    if (!local_list(&found, &err)) {
        say("%s", err.message);
        return STATUS_BAD_INPUT;
    }
    VEC_EACH (collector, &found.all)
        if (!collector->has_answered)
            say("collector %d does not answer, so its processes are not listed", collector->pid);

    struct buffer out = {0};
    if (output.format == FORMAT_JSON)
        put_json(&out, &found);
    else if (found.all.count > 0)
        put_table(&out, &found);
    else
        say("nothing of yours is being profiled; start something with `sonde run -- COMMAND`");
    local_collectors_free(&found);
    return output_finish(&out, output.path);
}

COMMAND(ps, .summary = "List the processes that are being profiled", .rank = 16,
        .usage = "[OPTION…]",
        .details = "Lists your own processes, or for root everyone's. Any PID here is a source for "
                   "the other commands, as pid:PID. The first process of a collector stands for "
                   "its whole tree, and an indented one for itself.",
        .groups = {&output_option_group}, .run = run_ps)
