/* A history against a plain list of what was put into it. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "history/read/curves.h"
#include "history/read/profiles.h"
#include "history/write/import.h"
#include "history/write/keeper.h"
#include "history/write/replay.h"
#include "profile/metadata.h"
#include "unit.h"

enum { STACKS = 40, PERIOD_NS = 10000000, SAMPLES_A_SECOND = 200 };
enum { CPU, HEAP, BLOCK, KINDS };

static const struct history_kind kinds[KINDS] = {
    {"cpu", 2, {"samples", "cpu"}, {0}},
    {"heap", 2, {"alloc_space", "inuse_space"}, {false, true}},
    {"block", 2, {"contentions", "delay"}, {0}},
};

struct fixture {
    struct history_keeper keeper;
    uint32_t series[KINDS][STACKS];
    history_entries truth[KINDS]; /* `series` is the number of the stack. */
    int64_t seconds;
    uint64_t draws;
    char folder[32];
};

static struct profile *empty_profile(int kind)
{
    struct profile *profile = profile_create();
    for (size_t type = 0; type < kinds[kind].type_count; type++)
        profile_add_sample_type(profile, kinds[kind].types[type], "count");
    return profile;
}

static uint32_t add_frame(struct profile *profile, const char *name)
{
    uint32_t text = profile_intern(profile, name);
    struct profile_line line = {
        profile_add_function(profile, (struct profile_function){text, text, 0, 0}), 7, 0};
    return profile_add_location(profile, PROFILE_NO_MAPPING, 0, &line, 1);
}

static void start(struct fixture *fixture, uint64_t limit)
{
    *fixture = (struct fixture){.folder = "/tmp/history-XXXXXX"};
    history_keeper_init(&fixture->keeper, limit, 64 << 20, 0);
    struct history *history = fixture->keeper.writer.history;
    for (int kind = 0; kind < KINDS; kind++) {
        struct profile *profile = empty_profile(kind);
        history_describe(&history->descriptions, kinds[kind].name, profile, 1000);
        uint32_t root = add_frame(profile, "main");
        for (int stack = 0; stack < STACKS; stack++) {
            char name[16];
            snprintf(name, sizeof name, "%d", stack);
            profile_add_sample(profile, (uint32_t[]){add_frame(profile, name), root}, 2,
                               (int64_t[]){1, kind == CPU ? PERIOD_NS : 1000}, NULL, 0);
        }
        history_import(&history->names, names_add_kind(&history->names, &kinds[kind]), profile, 0,
                       fixture->series[kind]);
        profile_destroy(profile);
    }
    history_writer_put_descriptions(&fixture->keeper.writer);
    int folder = open(mkdtemp(fixture->folder), O_RDONLY | O_CLOEXEC);
    assert_true(history_keeper_place(&fixture->keeper, folder, true));
    close(folder);
}

static void finish(struct fixture *fixture)
{
    assert_int_equal(unlinkat(fixture->keeper.folder, HISTORY_FILE_NAME, 0), 0);
    assert_int_equal(rmdir(fixture->folder), 0);
    history_keeper_free(&fixture->keeper);
    for (int kind = 0; kind < KINDS; kind++)
        VEC_FREE(&fixture->truth[kind]);
}

static int64_t draw(struct fixture *fixture, int64_t below)
{
    return (int64_t)(hash_mix(hash_mix(0, ++fixture->draws), 1) % (uint64_t)below);
}

static void add(struct fixture *fixture, int kind, struct history_entry entry)
{
    entry.series = draw(fixture, STACKS);
    VEC_PUSH(&fixture->truth[kind], entry);
    entry.series = fixture->series[kind][entry.series];
    history_writer_add(&fixture->keeper.writer, entry);
}

static void live(struct fixture *fixture, int64_t seconds)
{
    for (; seconds > 0; seconds--) {
        int64_t from_ns = fixture->seconds++ * NS_PER_S;
        for (int i = 0; i < SAMPLES_A_SECOND; i++) {
            int64_t at_ns = from_ns + draw(fixture, 10000) * HISTORY_TICK_NS;
            add(fixture, CPU, (struct history_entry){at_ns, at_ns, 0, 100 + i % 3, {1, PERIOD_NS}});
        }
        add(fixture, HEAP,
            (struct history_entry){from_ns,
                                   from_ns + NS_PER_S,
                                   0,
                                   0,
                                   {draw(fixture, 5000), draw(fixture, 5000) - 2000}});
        int64_t waited_ns = draw(fixture, fixture->seconds) * NS_PER_S;
        if (waited_ns > 0)
            add(fixture, BLOCK,
                (struct history_entry){from_ns - waited_ns, from_ns, 0, 0, {0, waited_ns}});

        struct name_copy renumbered = {0};
        assert_true(history_keeper_commit(&fixture->keeper, from_ns + NS_PER_S, &renumbered));
        for (int i = 0; renumbered.from != NULL && i < KINDS * STACKS; i++) {
            uint32_t *series = &fixture->series[i / STACKS][i % STACKS];
            *series = renumbered.ids[NAMES_SERIES][*series];
        }
        name_copy_free(&renumbered);
        struct stat status;
        assert_int_equal(fstatat(fixture->keeper.folder, HISTORY_FILE_NAME, &status, 0), 0);
        assert_in_range(status.st_size, 1, fixture->keeper.limit);
    }
}

static struct buffer read_file(const struct fixture *fixture)
{
    const struct history_bytes *bytes = &fixture->keeper.writer.history->bytes;
    struct buffer contents = {.size = 0};
    assert_int_equal(bytes->rest.size, 0);
    assert_true(
        history_bytes_read(bytes, 0, buffer_reserve(&contents, bytes->stored), bytes->stored));
    contents.size = bytes->stored;
    return contents;
}

static struct history *reopen(const struct fixture *fixture)
{
    struct buffer contents = read_file(fixture);
    struct warnings warnings = {0};
    struct history *history = history_open_buffer(&contents, &warnings, NULL);
    assert_non_null(history);
    assert_int_equal(warnings.lines.count, 0);
    return history;
}

/* Compares each stack's values with the truth, over the range that the profile says it has. Waits
 * that end after `known_ns` are left out. Returns that range. */
static struct history_range check_known(const struct fixture *fixture,
                                        const struct history *history, int kind,
                                        struct history_range asked, int64_t known_ns)
{
    struct profile *profile = history_profile(history, kinds[kind].name, asked, NULL);
    assert_non_null(profile);
    struct metadata metadata = {0};
    metadata_read(&metadata, profile);
    struct history_range range = {metadata.range_from_ns, metadata.range_to_ns};
    bool is_moved = range.from_ns != asked.from_ns || range.to_ns != asked.to_ns;
    assert_int_equal(metadata.range_notes.lines.count, is_moved);
    int64_t left[STACKS][2] = {0};
    VEC_EACH (entry, &fixture->truth[kind])
        for (size_t type = 0; type < 2 && (kind != BLOCK || entry->to_ns < known_ns); type++)
            left[entry->series][type] += entry_between(
                entry, type, kinds[kind].is_level[type] ? 0 : range.from_ns, range.to_ns);
    for (size_t sample = 0; sample < profile->samples.count; sample++) {
        const struct profile_location *leaf =
            &profile->locations.items[profile_frames(profile, sample)[0]];
        uint32_t function = profile->lines.items[leaf->first_line].function;
        long stack =
            strtol(profile_text(profile, profile->functions.items[function].name), NULL, 10);
        assert_int_equal(profile->samples.items[sample].frame_count, 2);
        for (size_t type = 0; type < 2; type++)
            left[stack][type] -= profile_values(profile, sample)[type];
    }
    assert_memory_equal(left, ((int64_t[STACKS][2]){0}), sizeof left);
    metadata_free(&metadata);
    profile_destroy(profile);
    return range;
}

static struct history_range check(const struct fixture *fixture, const struct history *history,
                                  int kind, struct history_range asked)
{
    return check_known(fixture, history, kind, asked, INT64_MAX);
}

static struct history_range draw_range(struct fixture *fixture)
{
    int64_t ticks = fixture->seconds * NS_PER_S / HISTORY_TICK_NS;
    int64_t from = draw(fixture, ticks);
    return (struct history_range){from * HISTORY_TICK_NS,
                                  (from + 1 + draw(fixture, ticks - from)) * HISTORY_TICK_NS};
}

TEST(every_range_is_exact_with_and_without_totals_before_it)
{
    struct fixture fixture;
    start(&fixture, 64 << 20);
    live(&fixture, 1200);
    struct history *history = reopen(&fixture);
    size_t totals = 0;
    VEC_EACH (chunk, &history->chunks)
        totals += chunk->header.type == HISTORY_TOTALS;
    assert_int_equal(totals, 2);
    for (int i = 0; i < 30; i++) {
        struct history_range asked = draw_range(&fixture);
        struct history_range range = check(&fixture, history, i % KINDS, asked);
        int64_t leeway_ns = i % KINDS == CPU ? 0 : NS_PER_S;
        assert_true(llabs(range.from_ns - asked.from_ns) <= leeway_ns);
        assert_true(llabs(range.to_ns - asked.to_ns) <= leeway_ns);
    }
    history_close(history);
    finish(&fixture);
}

TEST(a_full_history_widens_old_ranges_and_keeps_every_total)
{
    struct fixture fixture;
    start(&fixture, 96 << 10);
    live(&fixture, 1500);
    struct history *history = reopen(&fixture);
    int64_t detail_ns = grid_detail_from_ns(&history->grid);
    assert_in_range(history->end_ns - detail_ns, 40 * NS_PER_S, 300 * NS_PER_S);
    assert_in_range(history->grid.cuts.count, 10, 300);
    assert_true(grid_next(&history->grid, 0) >
                detail_ns - grid_floor(&history->grid, detail_ns - 1));
    for (int i = 0; i < 60; i++) {
        struct history_range asked = draw_range(&fixture);
        struct history_range range = check(&fixture, history, i % KINDS, asked);
        assert_true(asked.from_ns >= detail_ns || range.from_ns <= asked.from_ns);
        assert_true(asked.to_ns >= detail_ns || range.to_ns >= asked.to_ns);
    }
    struct history_range latest = {history->end_ns - 30 * NS_PER_S - 1700000, history->end_ns};
    assert_int_equal(check(&fixture, history, CPU, latest).from_ns, latest.from_ns);
    history_close(history);
    finish(&fixture);
}

TEST(samples_keep_their_times_and_threads)
{
    struct fixture fixture;
    start(&fixture, 1 << 20);
    live(&fixture, 3);
    struct history *history = reopen(&fixture);
    timed_samples samples = {0};
    struct profile *profile =
        history_timed_profile(history, history_whole_range(history), &samples, NULL);
    uint64_t difference = 0;
    VEC_EACH (entry, &fixture.truth[CPU])
        difference += hash_mix(entry->from_ns, entry->tid);
    VEC_EACH (sample, &samples)
        difference -= hash_mix(sample->at_ns, sample->tid);
    assert_int_equal(samples.count, 3 * SAMPLES_A_SECOND);
    assert_int_equal(difference, 0);
    int64_t cells[3] = {0};
    assert_true(history_count_cpu(history, NS_PER_S, NS_PER_S, cells, 3, NULL));
    assert_int_equal(cells[1], (int64_t)SAMPLES_A_SECOND * PERIOD_NS);
    assert_int_equal(cells[2], 0);
    VEC_FREE(&samples);
    profile_destroy(profile);
    history_close(history);
    finish(&fixture);
}

TEST(an_excerpt_answers_as_the_whole_does)
{
    struct fixture fixture;
    start(&fixture, 96 << 10);
    live(&fixture, 500);
    for (int i = 0; i < 20; i++) {
        struct history_range asked = draw_range(&fixture);
        struct buffer bytes = {0};
        assert_true(history_excerpt(fixture.keeper.writer.history, asked.from_ns, asked.to_ns,
                                    1 << 20, &bytes, NULL));
        struct history *excerpt = history_open_buffer(&bytes, NULL, NULL);
        struct history_range range = history_whole_range(excerpt);
        assert_true(range.from_ns <= asked.from_ns && range.to_ns >= asked.to_ns);
        for (int kind = 0; kind < KINDS; kind++)
            check(&fixture, excerpt, kind, range);
        history_close(excerpt);
    }
    finish(&fixture);
}

TEST(a_copy_that_was_cut_anywhere_opens_up_to_its_last_commit)
{
    struct fixture fixture;
    start(&fixture, 1 << 20);
    live(&fixture, 6);
    struct buffer whole = read_file(&fixture);
    int64_t longest_ns = 0;
    for (size_t size = 0; size < whole.size; size += 7) {
        struct buffer cut = {0};
        struct warnings warnings = {0};
        buffer_put(&cut, whole.data, size);
        struct history *history = history_open_buffer(&cut, &warnings, NULL);
        assert_true(history != NULL || size < 120);
        if (history != NULL && history->end_ns > 0) {
            assert_in_range(history->end_ns, longest_ns, longest_ns + NS_PER_S);
            longest_ns = history->end_ns;
            const struct history_chunk *commit = &history->chunks.items[history->chunks.count - 1];
            assert_int_equal(warnings.lines.count, size > commit->offset);
            for (int kind = 0; kind < KINDS; kind++)
                check_known(&fixture, history, kind, history_whole_range(history), longest_ns);
        }
        warnings_free(&warnings);
        history_close(history);
    }
    assert_int_equal(longest_ns, 5 * NS_PER_S);
    buffer_free(&whole);
    finish(&fixture);
}

TEST(a_changed_byte_never_gives_a_wrong_number)
{
    struct fixture fixture;
    start(&fixture, 1 << 20);
    live(&fixture, 4);
    size_t refusals = 0;
    for (size_t at = 0; at < fixture.keeper.writer.history->bytes.stored; at += 5) {
        struct buffer bytes = read_file(&fixture);
        bytes.data[at] ^= 0x10;
        struct history *history = history_open_buffer(&bytes, NULL, NULL);
        struct profile *profile =
            history != NULL && history->end_ns > 0
                ? history_profile(history, "cpu", history_whole_range(history), NULL)
                : NULL;
        if (profile != NULL)
            check(&fixture, history, CPU, history_whole_range(history));
        refusals += profile == NULL;
        profile_destroy(profile);
        history_close(history);
    }
    assert_true(refusals > 0);
    finish(&fixture);
}

TEST(a_file_that_is_emptied_while_it_grows_keeps_its_totals)
{
    struct fixture fixture;
    start(&fixture, 1 << 20);
    live(&fixture, 10);
    assert_int_equal(ftruncate(fixture.keeper.writer.history->bytes.fd, 0), 0);
    live(&fixture, 10);
    assert_true(fixture.keeper.has_lost_detail);
    struct history *history = reopen(&fixture);
    for (int kind = 0; kind < KINDS; kind++)
        check(&fixture, history, kind, history_whole_range(history));
    assert_int_equal(
        check(&fixture, history, CPU, (struct history_range){NS_PER_S, 15 * NS_PER_S}).from_ns, 0);
    history_close(history);
    finish(&fixture);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_range_is_exact_with_and_without_totals_before_it),
        cmocka_unit_test(a_full_history_widens_old_ranges_and_keeps_every_total),
        cmocka_unit_test(samples_keep_their_times_and_threads),
        cmocka_unit_test(an_excerpt_answers_as_the_whole_does),
        cmocka_unit_test(a_copy_that_was_cut_anywhere_opens_up_to_its_last_commit),
        cmocka_unit_test(a_changed_byte_never_gives_a_wrong_number),
        cmocka_unit_test(a_file_that_is_emptied_while_it_grows_keeps_its_totals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
