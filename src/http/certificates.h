/* certificates.h: where the system keeps the certificates that it trusts. Thread-safe; not
 * signal-safe. Each result lasts until the environment changes. */
#ifndef SONDE_HTTP_CERTIFICATES_H
#define SONDE_HTTP_CERTIFICATES_H

/* The first that can be read of SSL_CERT_FILE, `built_in` and the distributions' files, or NULL.
 * `built_in` may be NULL. */
const char *certificates_file(const char *built_in);

/* SSL_CERT_DIR, or NULL if it is unset or empty. */
const char *certificates_folder(void);

#endif
