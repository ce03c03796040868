/* PCRE2's compiled backtracker is fastest on ordinary patterns. When it reaches its limit, the
 * text goes to PCRE2's automaton, which like RE2 does not backtrack. */
#include "profile/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/memory.h"
#include "base/text.h"

enum { MATCH_LIMIT = 100000, AUTOMATON_WORKSPACE = 1 << 14 };

struct pattern {
    pcre2_code *code;
    pcre2_match_data *match;
    pcre2_match_context *limits;
    int *workspace; /* Set once backtracking has proved too slow for this pattern. */
    bool gave_up;
};

static pcre2_code *compile(const char *expression, struct error *err)
{
    int cause = 0;
    PCRE2_SIZE offset = 0;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)expression, PCRE2_ZERO_TERMINATED,
                                     PCRE2_UTF | PCRE2_DOLLAR_ENDONLY | PCRE2_NEVER_BACKSLASH_C,
                                     &cause, &offset, NULL);
    if (code == NULL) {
        PCRE2_UCHAR reason[200];
        pcre2_get_error_message(cause, reason, sizeof reason);
        error_set(err, "invalid regular expression '%s': %s", expression, (const char *)reason);
        return NULL;
    }
    uint32_t references = 0;
    pcre2_pattern_info(code, PCRE2_INFO_BACKREFMAX, &references);
    if (references == 0)
        return code;
    pcre2_code_free(code);
    error_set(err, "invalid regular expression '%s': back-references are not allowed", expression);
    return NULL;
}

struct pattern *pattern_compile(const char *expression, struct error *err)
{
    pcre2_code *code = compile(expression, err);
    if (code == NULL)
        return NULL;
    pcre2_jit_compile(code, PCRE2_JIT_COMPLETE); /* Where it is denied, matching is just slower. */
    struct pattern *pattern = xcalloc(1, sizeof *pattern);
    pattern->code = code;
    pattern->match = pcre2_match_data_create(1, NULL);
    pattern->limits = pcre2_match_context_create(NULL);
    if (pattern->match == NULL || pattern->limits == NULL) {
        pattern_destroy(pattern);
        error_set(err, "out of memory");
        return NULL;
    }
    pcre2_set_match_limit(pattern->limits, MATCH_LIMIT);
    return pattern;
}

struct pattern *pattern_compile_whole(const char *expression, struct error *err)
{
    /* Alone first, so that an error quotes what the user wrote. */
    pcre2_code *alone = compile(expression, err);
    if (alone == NULL)
        return NULL;
    pcre2_code_free(alone);
    char *anchored = xasprintf("^(?:%s\\E)$", expression);
    struct pattern *pattern = pattern_compile(anchored, err);
    free(anchored);
    return pattern;
}

void pattern_destroy(struct pattern *pattern)
{
    if (pattern == NULL)
        return;
    pcre2_code_free(pattern->code);
    pcre2_match_data_free(pattern->match);
    pcre2_match_context_free(pattern->limits);
    free(pattern->workspace);
    free(pattern);
}

static bool is_bad_text(int status)
{
    return status <= PCRE2_ERROR_UTF8_ERR1 && status >= PCRE2_ERROR_UTF8_ERR21;
}

static int run(struct pattern *pattern, const char *text)
{
    if (pattern->workspace == NULL) {
        int status = pcre2_match(pattern->code, (PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, 0, 0,
                                 pattern->match, pattern->limits);
        if (status >= PCRE2_ERROR_NOMATCH || is_bad_text(status))
            return status;
        pattern->workspace = xcalloc(AUTOMATON_WORKSPACE, sizeof *pattern->workspace);
    }
    return pcre2_dfa_match(pattern->code, (PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, 0,
                           PCRE2_DFA_SHORTEST, pattern->match, pattern->limits, pattern->workspace,
                           AUTOMATON_WORKSPACE);
}

bool pattern_matches(struct pattern *pattern, const char *text)
{
    if (pattern == NULL)
        return false;
    int status = run(pattern, text);
    if (is_bad_text(status)) {
        struct buffer shown = {0};
        text_put_utf8(&shown, text);
        status = run(pattern, buffer_text(&shown));
        buffer_free(&shown);
    }
    pattern->gave_up |= status < PCRE2_ERROR_NOMATCH;
    return status >= 0;
}

bool pattern_gave_up(const struct pattern *pattern)
{
    return pattern != NULL && pattern->gave_up;
}
