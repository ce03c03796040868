#include "collector/output/leak_process.h"

#include <elf.h>
#include <string.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/text.h"
#include "inspect/leaks/snapshot_take.h"

enum { WORTH_A_NOTE = 1 << 20, MOST_SEGMENTS = 64 };

struct check_job {
    struct sources *sources;
    struct process_check *check;
    struct snapshot snapshot;
    struct leak_question question;
    struct leak_answer answer;
    VEC(struct sample_key) keys;
    uint64_t spare_bytes;
    bool has_heap_profile, is_answered;
    struct error *err;
};

/* The copy must not bring on the out-of-memory killer, which would choose the program. */
static uint64_t spare_bytes(const struct cgroup *cgroup)
{
    static const char field[] = "MemAvailable:";
    struct buffer text = {0};
    const char *at =
        file_read("/proc/meminfo", 1 << 20, &text, NULL) ? strstr(buffer_text(&text), field) : NULL;
    int64_t bytes = at != NULL ? strtoll(at + strlen(field), NULL, 10) * 1024 : INT64_MAX;
    buffer_free(&text);
    int64_t limit = cgroup_limit(cgroup);
    if (limit > 0)
        bytes = MIN(bytes, limit - cgroup_charged(cgroup) + cgroup_file_cache(cgroup));
    return (uint64_t)MAX(bytes, 0) / 4 * 3;
}

/* An object that was found in the list of mappings may have been given a neighbour's memory. */
static uint64_t end_of_variables(pid_t tid, const struct process_object *object)
{
    Elf64_Ehdr header;
    Elf64_Phdr segments[MOST_SEGMENTS];
    uint64_t end = 0;
    if (!proc_read_memory(tid, object->start, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phnum > MOST_SEGMENTS ||
        !proc_read_memory(tid, object->start + header.e_phoff, segments,
                          header.e_phnum * sizeof *segments))
        return 0;
    for (size_t i = 0; i < header.e_phnum; i++)
        if (segments[i].p_type == PT_LOAD)
            end = MAX(end, object->bias + segments[i].p_vaddr + segments[i].p_memsz);
    return end;
}

static int compare_modules(const void *a, const void *b)
{
    return COMPARE(((const struct remote_module *)a)->range.start,
                   ((const struct remote_module *)b)->range.start);
}

static void list_modules(struct check_job *job)
{
    struct store *store = job->sources->store;
    process_objects objects = {0};
    store_lock(store);
    VEC_APPEND(&objects, job->check->process->objects.items, job->check->process->objects.count);
    store_unlock(store);
    VEC_EACH (object, &objects) {
        struct dictionary_module module = dictionary_module(store->dictionary, object->module);
        uint64_t end = module.symbols != NULL ? end_of_variables(job->snapshot.tid, object) : 0;
        if (end > object->start)
            VEC_PUSH(&job->question.modules,
                     {module.symbols,
                      object->module,
                      object->bias,
                      {object->start, end},
                      {module.text_start + object->bias, module.text_end + object->bias}});
    }
    VEC_SORT(&job->question.modules, compare_modules);
    VEC_FREE(&objects);
}

static void add_sample(void *context, uint64_t address, const struct heap_block *block)
{
    struct check_job *job = context;
    const struct sample_key *key =
        &job->sources->store->samples.tables[KIND_HEAP].rows.items[block->row].key;
    VEC_PUSH(&job->question.samples, {address & ~WIRE_KEY_CUSTOM, key->size, block->weight.count,
                                      key->stack, block->row, (address & WIRE_KEY_CUSTOM) != 0});
}

/* Nothing is allocated or freed meanwhile, so the samples are those of the snapshot. */
static void copy_samples(struct check_job *job)
{
    struct store *store = job->sources->store;
    const struct process *process = job->check->process;
    store_lock(store);
    store_sync_rings(store);
    if (!process->is_retired && process->heap != NULL) {
        job->has_heap_profile = process->agent.rates.heap_rate != 0;
        job->question.may_have_stale_samples = process->agent.frees_held > 0;
        heap_visit_blocks(&store->heap, process->heap, add_sample, job);
    }
    struct map rows = {0}; /* Ours, plus 1. */
    VEC_EACH (sample, &job->question.samples) {
        struct map_entry *row = map_insert(&rows, sample->row);
        if (row->value == 0) {
            VEC_PUSH(&job->keys, store->samples.tables[KIND_HEAP].rows.items[sample->row].key);
            row->value = job->keys.count;
        }
        sample->row = (uint32_t)row->value - 1;
    }
    store_unlock(store);
    map_free(&rows);
}

static void answer(struct check_job *job)
{
    list_modules(job);
    job->question.most_bytes = job->spare_bytes - MIN(job->spare_bytes, job->snapshot.memory_size);
    job->is_answered = leak_check(&job->question, &job->answer, job->err);
}

/* A process that is exiting stays paused for the search too: its other threads would go on using
 * what the destructors have freed. */
static void while_paused(void *context)
{
    struct check_job *job = context;
    copy_samples(job);
    if (job->check->exiting_tid != 0)
        answer(job);
}

static void add_notes(const struct check_job *job)
{
    const struct process *process = job->check->process;
    const char *name = dictionary_text(process->dictionary, process->name);
    const struct leak_answer *answer = &job->answer;
    struct warnings *notes = &job->check->notes;
    if (answer->damaged_bytes > 0)
        warnings_add(notes,
                     "%s of glibc's heap in %s could not be walked, so no leak shows there: a "
                     "thread was changing it, it is corrupt, or something else moves the break.",
                     text_bytes((int64_t)answer->damaged_bytes).text, name);
    uint64_t unlisted = answer->unlisted_bytes - MIN(answer->unlisted_bytes, answer->damaged_bytes);
    if (answer->has_lone_samples)
        warnings_add(notes,
                     "Some blocks of %s cannot be listed, as those of tcmalloc and mimalloc. Only "
                     "sampled blocks are judged there, and each stands for others.",
                     name);
    else if (unlisted >= WORTH_A_NOTE || answer->shares.count == 0)
        warnings_add(notes,
                     "%s of %s is in mappings whose blocks cannot be listed, as those of tcmalloc, "
                     "mimalloc, a garbage collector or the program's own arenas. What it points to "
                     "counts as kept, and no leak shows in it.",
                     text_bytes((int64_t)unlisted).text, name);
    if (job->snapshot.unread_shared_bytes >= WORTH_A_NOTE)
        warnings_add(notes, "Shared memory that %s has not touched was not searched for pointers.",
                     name);
    if (!job->has_heap_profile)
        warnings_add(notes,
                     "No heap profile is being recorded for %s, so there are no allocating stacks; "
                     "`sonde run` and `sonde attach` record one.",
                     name);
    VEC_EACH (doubt, &job->snapshot.doubts.lines)
        warnings_add(notes, "Nothing in %s is called lost, because %s.", name, *doubt);
}

bool process_check_run(struct sources *sources, struct process_check *check, struct error *err)
{
    struct process *process = check->process;
    struct check_job job = {sources, check, .spare_bytes = spare_bytes(&sources->store->cgroup),
                            .err = err};
    job.question.snapshot = &job.snapshot;
    if (check->exiting_tid != 0)
        job.question.exiting_tid =
            task_find(process->pid, process_has_own_namespace(process), check->exiting_tid);
    files_scan_objects(sources->store, process);
    jobs_await(sources->jobs);
    struct snapshot_request request = {process->pid, job.spare_bytes, while_paused, &job};
    bool is_taken = snapshot_take(&job.snapshot, &request, err);
    if (is_taken && check->exiting_tid == 0)
        answer(&job);
    check->paused_ns = job.snapshot.paused_ns;
    if (is_taken && job.is_answered) {
        add_notes(&job);
        snapshot_free(&job.snapshot);
        leak_profiles_build(check, &job.answer, job.keys.items);
    }
    snapshot_free(&job.snapshot);
    leak_answer_free(&job.answer);
    VEC_FREE(&job.question.samples);
    VEC_FREE(&job.question.modules);
    VEC_FREE(&job.keys);
    return is_taken && job.is_answered;
}
