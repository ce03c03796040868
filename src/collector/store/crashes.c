#include "collector/store/crashes.h"

enum { MOST_PIDS = 16384 };

bool crash_list_add(struct crash_list *list, const struct process_crash *crash)
{
    list->count++;
    for (size_t i = 0; i < list->kept_count; i++)
        if (list->kept[i].stack == crash->stack &&
            list->kept[i].record.signal == crash->record.signal)
            return false;
    if (list->kept_count == MOST_CRASHES_KEPT)
        return false;
    list->kept[list->kept_count++] = *crash;
    return true;
}

void crash_list_note_told(struct crash_list *list, pid_t pid)
{
    if (list->by_pid.count < MOST_PIDS || map_find(&list->by_pid, pid) != NULL)
        map_insert(&list->by_pid, pid)->value = 0;
}

void crash_list_note_child(struct crash_list *list, pid_t pid, int signal, uint32_t parent_name)
{
    if (list->by_pid.count < MOST_PIDS && map_find(&list->by_pid, pid) == NULL)
        map_insert(&list->by_pid, pid)->value = (uint64_t)signal << 32 | parent_name;
}
