/* session.h: how an agent finds its collector, and what it says first.
 *
 * The collector listens on an abstract Unix stream socket and describes the session in the
 * variable SONDE_SESSION. An agent connects, sends one hello with its segment's descriptor
 * attached, and closes; nothing comes back. The socket's credentials give its pid.
 *
 * Without that variable, an agent that is to record starts `sonde collect PID`, detached, with
 * the host's stderr and environment less LD_PRELOAD; the text given to sonde_start() is in
 * SONDE_START and wins over other variables. That collector closes the host's other descriptors,
 * checks the settings, prints one line, "ok SESSION" or "error ERRNO MESSAGE", closes its stdout,
 * and serves until PID and every process that joined have ended or left.
 *
 * Everything here is signal-safe.
 */
#ifndef SONDE_WIRE_SESSION_H
#define SONDE_WIRE_SESSION_H

#include <sys/socket.h>
#include <sys/un.h>

#include "wire/segment.h"

#define WIRE_SESSION_VARIABLE "SONDE_SESSION"
#define WIRE_START_VARIABLE "SONDE_START"

enum {
    WIRE_VERSION = 4, /* Of all of src/wire/. The two halves must agree. */
    WIRE_SESSION_TEXT_SIZE = 256,
};

struct wire_session {
    uint64_t name;      /* Random; names the socket. */
    uint64_t secret[2]; /* Random; admits an agent. */
    uint64_t listener;  /* The pid that called listen(), which the agent checks. */
    union rates rates;
    uint64_t chosen;         /* The rates that the user set, which no default replaces. */
    uint64_t tracing;        /* 1 if processes trace from their start. */
    uint64_t skips_runtimes; /* 1 if the setting `runtimes` is off. */
    uint64_t checks_leaks;   /* 1 if the setting `leaks` is on. */
};

/* Writes the session as text without spaces, with a NUL. */
void wire_session_format(const struct wire_session *session, char text[WIRE_SESSION_TEXT_SIZE]);

/* False if `text` is not a session of this version. */
bool wire_session_parse(const char *text, struct wire_session *session);

/* Fills in the socket's address and returns its length. */
socklen_t wire_session_address(const struct wire_session *session, struct sockaddr_un *address);

enum wire_hello_kind {
    WIRE_HELLO_EXEC = 1, /* A new image. An older segment of this pid has ended. */
    WIRE_HELLO_FORK,
    WIRE_HELLO_START,   /* sonde_start(), with threads already running. */
    WIRE_HELLO_CONTROL, /* No segment; a request follows (control.h). */
};

struct wire_hello {
    uint32_t version, kind;
    uint64_t secret[2];
    struct wire_layout layout;
    uint64_t id;                     /* Unique to the segment; in a request, the client's. */
    uint64_t parent_id, fork_serial; /* Of a fork: the parent's segment and its wire_fork. */
    int64_t start_ns;
    int64_t start_cpu_ns; /* The process's CPU clock, which an exec does not reset. */
    uint32_t pid;         /* In its own namespace. */
    uint32_t arguments_size;
    char name[WIRE_NAME_SIZE]; /* The kernel's name for the process. */
    char executable[1024];     /* These end with NUL, and are cut if need be. */
    int64_t clock_gap_ns; /* CLOCK_REALTIME less CLOCK_MONOTONIC, or 0: shows a time namespace. */
    char arguments[2048]; /* As the image started, each with its NUL. */
};

#endif
