/* Linked into the tarball's `sonde`, whose libraries are not the system's. It keeps them from the
 * system's modules, which were built for another libc, and leads them to its certificates. */
#include <errno.h>
#include <locale.h>
#include <nss.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/memory.h"
#include "http/fetch.h"
#include "standalone/loader_variables.h"

__attribute__((constructor)) static void settle(void)
{
    loader_variables_mark(environ, LOADER_HIDDEN, LOADER_SHOWN);
    prctl(PR_SET_NAME, "sonde"); /* The kernel named the process after its loader. */
    /* These are built into libc. */
    __nss_configure_lookup("hosts", "files dns");
    __nss_configure_lookup("passwd", "files");
}

char *__real_setlocale(int category, const char *name);

/* The system may have no locale that this libc can read, so one lies beside the program. It is set
 * only for the shell's line editor, before any thread has started. */
char *__wrap_setlocale(int category, const char *name)
{
    if (name == NULL)
        return __real_setlocale(category, name);
    const char *program = program_invocation_name;
    char *folder = xstrndup(program, (size_t)(program_invocation_short_name - program));
    char *given = getenv("LOCPATH") != NULL ? xstrdup(getenv("LOCPATH")) : NULL;
    setenv("LOCPATH", folder, 1);
    char *chosen = __real_setlocale(category, name);
    if (given != NULL)
        setenv("LOCPATH", given, 1);
    else
        unsetenv("LOCPATH");
    free(given);
    free(folder);
    return chosen != NULL ? chosen : __real_setlocale(category, name);
}

/* libdebuginfod calls this in place of libcurl's, which knows only Debian's certificates. */
void *curl_easy_init(void)
{
    return fetch_lend_handle();
}
