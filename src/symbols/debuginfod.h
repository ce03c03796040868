/* debuginfod.h: debug files from the servers in $DEBUGINFOD_URLS. Any thread; not signal-safe.
 *
 * The client library is loaded at first use: with its TLS stack it would slow every start.
 */
#ifndef SONDE_SYMBOLS_DEBUGINFOD_H
#define SONDE_SYMBOLS_DEBUGINFOD_H

/* The path of the build's debug file in the client's cache, for the caller to free; or NULL.
 * Servers that stay silent for some seconds are left alone for some minutes. */
char *debuginfod_fetch(const char *build_id);

/* How the servers stand, as a clause for the user; NULL if none is configured. */
const char *debuginfod_trouble(void);

#endif
