#include "unit.h"

#include <string.h>

#include "base/clock.h"
#include "profile/metadata.h"
#include "report/findings/fit.h"
#include "report/findings/print.h"

#define MIB (INT64_C(1) << 20)

static const struct findings_options options = {.source = "SOURCE", .row_count = 10};

static struct profile *profile_of(const char *count_type, const char *type, const char *unit)
{
    struct profile *profile = profile_create();
    profile_add_sample_type(profile, count_type, "count");
    profile_add_sample_type(profile, type, unit);
    return profile;
}

/* `stack` is "leaf caller …", and `labels` is "key value …". */
static void add(struct profile *profile, const char *stack, const char *labels, int64_t count,
                int64_t value)
{
    uint32_t locations[8];
    struct profile_label pairs[4];
    size_t depth = 0;
    size_t pair_count = 0;
    char *text = xasprintf("%s|%s", stack, labels);
    char *rest = text;
    for (char *names = strsep(&rest, "|"); names != NULL; depth++) {
        struct profile_function function = {.name = profile_intern(profile, strsep(&names, " "))};
        struct profile_line line = {.function = profile_add_function(profile, function)};
        locations[depth] = profile_add_location(profile, PROFILE_NO_MAPPING, 0, &line, 1);
    }
    for (; rest != NULL && *rest != '\0'; pair_count++) {
        pairs[pair_count] =
            (struct profile_label){.key = profile_intern(profile, strsep(&rest, " "))};
        pairs[pair_count].text = profile_intern(profile, strsep(&rest, " "));
    }
    profile_add_sample(profile, locations, depth, (int64_t[]){count, value}, pairs, pair_count);
    free(text);
}

static struct findings of(struct profile *profile, struct metadata metadata)
{
    struct findings findings = {0};
    metadata_write(&metadata, profile);
    findings_of_profile(&findings, profile, &options);
    profile_destroy(profile);
    return findings;
}

/* With NULL, asserts that the metadata leads to no such finding. */
static void assert_remark(struct metadata metadata, const char *id, const char *words)
{
    struct findings findings = of(profile_of("samples", "cpu", "nanoseconds"), metadata);
    const struct finding *finding = findings_find(&findings, id);
    const char *text = finding != NULL ? finding->text : "(none)";
    if (words == NULL ? finding != NULL : strstr(text, words) == NULL)
        fail_msg("%s: expected \"%s\", got \"%s\"", id, words != NULL ? words : "(none)", text);
    findings_free(&findings);
}

TEST(runtime_internals_are_charged_to_callers_and_the_share_is_stated)
{
    struct profile *cpu = profile_of("samples", "cpu", "nanoseconds");
    add(cpu, "_int_malloc malloc parse main", "", 1, 30);
    add(cpu, "parse main", "", 1, 30);
    add(cpu, "hash prog+0x10 insert main", "", 1, 20);
    add(cpu, "hash find main", "", 1, 20);
    struct findings findings = of(cpu, (struct metadata){0});
    const struct finding *hot = findings_find(&findings, "cpu");
    assert_int_equal(hot->rows.count, 2);
    assert_string_equal(hot->rows.items[0].function, "parse");
    assert_string_equal(hot->rows.items[0].caller, "main");
    assert_int_equal(hot->rows.items[0].value, 60);
    assert_null(hot->rows.items[1].caller); /* Neither accounts for most of it. */
    assert_int_equal(hot->folded, 30);
    assert_non_null(strstr(hot->text, "30% in runtime internals"));
    findings_free(&findings);
}

TEST(the_cgroups_limit_raises_an_alert_when_near_or_hit)
{
    struct metadata metadata = {.cgroup_limit_bytes = 100 * MIB, .cgroup_used_bytes = 50 * MIB};
    assert_remark(metadata, "memory-limit", NULL);
    metadata.cgroup_used_bytes = 83 * MIB;
    assert_remark(metadata, "memory-limit", NULL);
    metadata.cgroup_used_bytes = 85 * MIB;
    assert_remark(metadata, "memory-limit", "limit of 100 MiB");
    metadata.cgroup_used_bytes = 95 * MIB;
    assert_remark(metadata, "memory-limit", "limit of 100 MiB");
    metadata.cgroup_oom_kills = 2;
    assert_remark(metadata, "oom", "killed 2");
}

TEST(missing_cpu_time_is_noted_only_beyond_chance)
{
    struct metadata metadata = {.processes = 1,
                                .cpu_hz = 100,
                                .cpu_actual_ns = 10 * NS_PER_S,
                                .cpu_sampled_ns = 5 * NS_PER_S};
    assert_remark(metadata, "cpu", "5.00 s sampled of 10.0 s actually used (50%)");
    assert_remark(metadata, "unsampled", "5.00 s of CPU time is in no sample");
    metadata.cpu_outside_ns = 4 * NS_PER_S;
    assert_remark(metadata, "unsampled", "without the agent");
    assert_remark((struct metadata){.processes = 1, .cpu_hz = 100, .cpu_actual_ns = 30 * NS_PER_MS},
                  "unsampled", NULL);
}

static struct profile *load_waits(__attribute__((unused)) void *context, const char *name)
{
    bool is_mutex = strcmp(name, "mutex") == 0;
    if (!is_mutex && strcmp(name, "block") != 0)
        return NULL;
    struct profile *profile = profile_of("contentions", "delay", "nanoseconds");
    if (is_mutex) {
        add(profile, "pthread_mutex_unlock flush main", "lock log_lock", 5, 2500 * NS_PER_MS);
        add(profile, "bump main", "lock 0x1000", 100000, NS_PER_S);
        return profile;
    }
    add(profile, "append main", "reason mutex lock log_lock", 4, 2 * NS_PER_S);
    add(profile, "bump main", "reason futex lock 0x1000", 90000, 900 * NS_PER_MS);
    add(profile, "take_job main", "reason cond", 1, 60 * NS_PER_S);
    add(profile, "event_loop main", "reason io call poll", 1, 30 * NS_PER_S);
    add(profile, "sync_log main", "reason io", 1, 3 * NS_PER_S);
    return profile;
}

TEST(locks_pair_holders_with_waiters_and_idleness_is_set_apart)
{
    struct findings findings = {0};
    assert_true(findings_of_recording(&findings, load_waits, NULL, &options));
    assert_int_equal(findings.locks.count, 2);
    const struct finding_lock *worst = findings.locks.items;
    assert_string_equal(worst->name, "log_lock");
    assert_string_equal(worst->holders.items[0].function, "flush");
    assert_string_equal(worst->waiters.items[0].function, "append");
    /* Long waits are all in `block`; short ones are sampled more densely in `mutex`. */
    assert_int_equal(worst[0].delay_ns, 2 * NS_PER_S);
    assert_int_equal(worst[1].delay_ns, NS_PER_S);
    assert_int_equal(findings_find(&findings, "idle")->rows.total, 90 * NS_PER_S);
    assert_int_equal(findings_find(&findings, "waits")->rows.total, 3 * NS_PER_S);
    assert_string_equal(findings.next.items[0].command, "sonde top -cum --profile mutex SOURCE");

    struct text_output output = {0};
    findings_print(&output, &findings, (struct findings_layout){100, 40});
    assert_non_null(strstr(buffer_text(&output.text),
                           "holder 100% flush ← main | waiter 100% append ← main\n"));
    buffer_free(&output.text);
    findings_free(&findings);
}

static struct profile *load_from_go(__attribute__((unused)) void *context, const char *name)
{
    if (strcmp(name, "mutex") != 0 && strcmp(name, "block") != 0)
        return NULL;
    struct profile *profile = profile_of("contentions", "delay", "nanoseconds");
    add(profile, "sync.(*Mutex).Unlock main.hold", "", 1, NS_PER_S);
    return profile;
}

TEST(contention_without_lock_names_is_still_shown)
{
    struct findings findings = {0};
    assert_true(findings_of_recording(&findings, load_from_go, NULL, &options));
    assert_string_equal(findings_find(&findings, "locks")->rows.items[0].function, "main.hold");
    assert_string_equal(findings_find(&findings, "waits")->title, "Waiting");
    findings_free(&findings);
}

static void assert_fits(const char *name, size_t columns, const char *expected)
{
    struct buffer out = {0};
    size_t width = fit_name(&out, name, columns);
    assert_string_equal(buffer_text(&out), expected);
    assert_int_equal(width, fit_width(out.data, out.size));
    buffer_free(&out);
}

TEST(long_names_lose_their_template_arguments_and_then_their_start)
{
    assert_fits("ns::Map<int, Pair<a, b>>::find", 30, "ns::Map<int, Pair<a, b>>::find");
    assert_fits("ns::Map<int, Pair<a, b>>::find", 20, "ns::Map<…>::find");
    assert_fits("ns::Map<int, Pair<a, b>>::find", 7, "…::find");
    assert_fits("<Vec<u8, Global> as Drop>::drop<Tail>", 30, "<Vec<…> as Drop>::drop<…>");
    assert_fits("Log<int>::operator<<", 15, "…::operator<<");
    assert_fits("größe_ändern", 7, "…ändern");
    assert_fits("a\033[2J", 20, "a\\x1b[2J");
    assert_fits("", 5, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(runtime_internals_are_charged_to_callers_and_the_share_is_stated),
        cmocka_unit_test(the_cgroups_limit_raises_an_alert_when_near_or_hit),
        cmocka_unit_test(missing_cpu_time_is_noted_only_beyond_chance),
        cmocka_unit_test(locks_pair_holders_with_waiters_and_idleness_is_set_apart),
        cmocka_unit_test(contention_without_lock_names_is_still_shown),
        cmocka_unit_test(long_names_lose_their_template_arguments_and_then_their_start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
