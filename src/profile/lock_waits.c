#include "profile/lock_waits.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "profile/runtime_frames.h"

/* Further up, a function that takes a lock has more likely got it already. */
enum { NEAREST_FRAMES = 6, WORDS_SIZE = 256 };

/* " lw lock acquire " for "LWLockAcquire(int)". Template arguments are left out. */
static void split_words(const char *name, char words[static WORDS_SIZE])
{
    size_t length = 0;
    int depth = 0;
    words[length++] = ' ';
    for (const char *at = name; *at != '\0' && length + 4 < WORDS_SIZE; at++) {
        const unsigned char *letter = (const unsigned char *)at;
        if (at > name && (*at == '.' || (*at == '(' && isalnum(letter[-1]))) && depth == 0)
            break;
        depth += (*at == '<' && at > name) - (*at == '>' && depth > 0);
        bool is_kept = depth == 0 && isalpha(*letter);
        bool starts_word =
            at > name && isupper(*letter) && (islower(letter[-1]) || islower(letter[1]));
        if ((!is_kept || starts_word) && words[length - 1] != ' ')
            words[length++] = ' ';
        if (is_kept)
            words[length++] = (char)tolower(*letter);
    }
    if (words[length - 1] != ' ')
        words[length++] = ' ';
    words[length] = '\0';
}

/* `choices` is like `words`: each has a space on both sides. */
static bool has_any(const char *words, const char *choices)
{
    for (const char *at = words, *end; (end = strchr(at + 1, ' ')) != NULL; at = end)
        if (memmem(choices, strlen(choices), at, (size_t)(end - at) + 1) != NULL)
            return true;
    return false;
}

static const char *last_word(const char *words)
{
    const char *space = memrchr(words, ' ', strlen(words) - 1);
    return space != NULL ? space : words;
}

static bool takes_lock(const char *words)
{
    static const char locks[] = " lock rdlock wrlock rwlock spinlock ";
    if (has_any(words, " with without under in inside hold holds holding held keep no cond "
                       "condition thread loop main free "))
        return false;
    if (has_any(words, locks))
        return has_any(last_word(words), locks) ||
               has_any(words, " acquire take obtain enter wait slow contended shared exclusive ");
    return has_any(words, " mutex monitor critical gil gvl ") &&
           has_any(words, " acquire take obtain enter reenter ");
}

static bool awaits_event(const char *words)
{
    return has_any(words, " idle queue dequeue pop pool task tasks job jobs receive recv join "
                          "park future channel event barrier monitor ");
}

/* Whether the first function of a Python that may be stripped is the one that takes the GIL. Its
 * other locks are semaphores. */
static bool takes_gil(const char *const *names, size_t count)
{
    size_t first = count > 1 && strstr(names[0], "python") != NULL;
    const char *name = count > 0 ? names[first] + (names[first][0] == '_') : "";
    return strcmp(name, "take_gil") == 0 || text_starts_with(name, "PyEval_") ||
           text_starts_with(name, "PyGILState_") || text_starts_with(name, "PyThreadState_") ||
           strcmp(name, "Py_HandlePending") == 0 ||
           (first == 1 && count > 1 && strstr(name, "python") != NULL);
}

static bool is_plumbing(const char *name)
{
    enum runtime_frame kind = runtime_frame_kind(name);
    return kind == RUNTIME_WAIT || kind == RUNTIME_PARKING || kind == RUNTIME_LOCK ||
           runtime_is_system_file(name) || strcmp(name, "PyCOND_TIMEDWAIT") == 0;
}

/* Java's locks, conditions and queues all park a thread. The class that asked for that tells. */
static struct lock_verdict judge_java_park(const char *const *names, size_t count)
{
    static const char package[] = "java.util.concurrent.locks.";
    static const char *const locks[] = {"ReentrantLock", "ReentrantReadWriteLock", "StampedLock"};
    size_t i = 0;
    while (i < count && !text_starts_with(names[i], package))
        i++;
    for (; i < count && text_starts_with(names[i], package); i++)
        for (size_t lock = 0; lock < COUNT_OF(locks); lock++)
            if (text_starts_with(names[i] + strlen(package), locks[lock]))
                return (struct lock_verdict){.lock = locks[lock]};
    return (struct lock_verdict){.awaits_event = true};
}

struct lock_verdict lock_waits_judge(const char *const *names, size_t count, bool is_on_condition)
{
    for (; count > 0 && is_plumbing(names[0]); count--)
        names++;
    if (is_on_condition && takes_gil(names, count))
        return (struct lock_verdict){.lock = LOCK_NAME_GIL};
    if (count > 0 && strcmp(names[0], "Parker::park") == 0)
        return judge_java_park(names, count);
    struct lock_verdict verdict = {0};
    for (size_t i = 0, end = NEAREST_FRAMES; i < count && i < end; i++) {
        /* Python's queues, events and joins all wait in its lock. */
        if (text_starts_with(names[i], "PyThread_acquire_lock") ||
            text_starts_with(names[i], "_PySemaphore_"))
            return (struct lock_verdict){0};
        if (text_starts_with(names[i], "ObjectMonitor::enter"))
            return (struct lock_verdict){.lock = "Java's monitors"};
        char words[WORDS_SIZE];
        split_words(names[i], words);
        if (takes_lock(words) && !is_plumbing(names[i]) && strstr(names[i], "+0x") == NULL) {
            verdict = (struct lock_verdict){.lock = names[i]};
            end = i + 3;
        } else if (verdict.lock == NULL && i < 2) {
            verdict.awaits_event |= awaits_event(words);
        }
    }
    return verdict;
}
