#include "cli/record/attach_tree.h"

#include <unistd.h>

#include "inspect/target.h"

static bool is_recorded(struct collector *collector, pid_t pid)
{
    pid_list recorded = {0};
    bool is_listed = false;
    collector_list_agents(collector, &recorded);
    VEC_EACH (each, &recorded)
        is_listed |= *each == pid;
    VEC_FREE(&recorded);
    return is_listed;
}

/* Sonde may have been started by the program, as by a shell. */
static bool is_sonde(pid_t pid, const struct target_stat *stat)
{
    return pid == getpid() || stat->parent == getpid();
}

/* Returns whether its own children are left to the caller. */
static bool join_descendant(struct collector *collector, struct injector *injector, pid_t pid,
                            const struct wire_session *session)
{
    struct target_stat stat;
    if (is_recorded(collector, pid) || !target_read_stat((struct task){pid, 0}, &stat) ||
        stat.has_ended || is_sonde(pid, &stat))
        return false;
    enum inject_result result =
        injector_join(injector, (struct inject_target){pid, stat.start_ticks}, session);
    /* A new child may have said hello meanwhile. */
    if (result != INJECT_DONE && result != INJECT_GONE && !is_recorded(collector, pid))
        collector_attach_descendant(collector, pid, stat.status.name, result);
    return result == INJECT_DONE;
}

/* Children are listed after their parent has the agent, since later ones come by themselves. */
enum inject_result attach_tree_join(struct collector *collector, struct injector *injector,
                                    struct inject_target first)
{
    char text[WIRE_SESSION_TEXT_SIZE];
    struct wire_session session;
    collector_session(collector, text);
    wire_session_parse(text, &session);
    enum inject_result result = injector_join(injector, first, &session);
    pid_list found = {0};
    if (result == INJECT_DONE) {
        collector_note_attached(collector);
        target_list_all_children(first.pid, &found);
    }
    for (size_t i = 0; i < found.count; i++)
        if (join_descendant(collector, injector, found.items[i], &session))
            target_list_all_children(found.items[i], &found);
    VEC_FREE(&found);
    return result;
}

void attach_tree_prepare_leaving(struct collector *collector, struct injector *injector)
{
    pid_list recorded = {0};
    struct target_stat stat;
    collector_list_agents(collector, &recorded);
    threads_take_last_look(collector->sources->threads);
    VEC_EACH (pid, &recorded)
        if (target_read_stat((struct task){*pid, 0}, &stat))
            injector_add(injector, (struct inject_target){*pid, stat.start_ticks});
    VEC_FREE(&recorded);
}
