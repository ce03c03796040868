#include "http/certificates.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"

const char *certificates_file(const char *built_in)
{
    const char *const files[] = {
        getenv("SSL_CERT_FILE"),
        built_in,
        "/etc/ssl/certs/ca-certificates.crt",                /* Debian, Alpine and Arch */
        "/etc/pki/tls/certs/ca-bundle.crt",                  /* RHEL and Amazon Linux */
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Fedora */
        "/etc/ssl/ca-bundle.pem",                            /* SUSE */
        "/etc/ssl/cert.pem",                                 /* Alpine */
    };
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (files[i] != NULL && access(files[i], R_OK) == 0)
            return files[i];
    return NULL;
}

const char *certificates_folder(void)
{
    const char *folder = getenv("SSL_CERT_DIR");
    return folder != NULL && *folder != '\0' ? folder : NULL;
}
