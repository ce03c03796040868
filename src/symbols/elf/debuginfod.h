/* debuginfod.h: debug files from the servers in $DEBUGINFOD_URLS. Any thread; not signal-safe.
 *
 * The client library is loaded at first use. Linking it brings in libcurl and a TLS stack, which
 * doubles the time that `sonde` takes to start.
 */
#ifndef SONDE_SYMBOLS_ELF_DEBUGINFOD_H
#define SONDE_SYMBOLS_ELF_DEBUGINFOD_H

/* The path of the build's debug file in the client's cache, for the caller to free; or NULL.
 * Servers that stay silent for some seconds are left alone for some minutes. */
char *debuginfod_fetch(const char *build_id);

/* How the servers stand, as a clause for the user; NULL if none is configured. */
const char *debuginfod_trouble(void);

#endif
