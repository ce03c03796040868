#include "cli/watch/screen.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/memory.h"
#include "cli/output.h"

/* The alternate screen, no cursor, and no wrapping. */
#define TAKE "\033[?1049h\033[?25l\033[?7l"
#define RELEASE "\033[?7h\033[?25h\033[?1049l"

enum { USUAL_COLUMNS = 80, USUAL_LINES = 24 };

static void send_text(const char *text)
{
    struct buffer out = {0};
    buffer_puts(&out, text);
    output_flush(&out);
    buffer_free(&out);
}

bool screen_open(struct screen *screen, struct error *err)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGCONT, SIGWINCH};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction action;
        if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&set, numbers[i]);
    }
    *screen = (struct screen){.signals = signalfd(-1, &set, SFD_CLOEXEC), .keys = -1};
    if (screen->signals < 0)
        return error_set_errno(err, "cannot wait for signals");
    /* Giving the terminal back must not stop a process that has lost the foreground. */
    sigaddset(&set, SIGTTOU);
    sigaddset(&set, SIGTTIN);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    return true;
}

void screen_size(size_t *columns, size_t *lines)
{
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    *columns = size.ws_col > 0 ? size.ws_col : USUAL_COLUMNS;
    *lines = size.ws_row > 0 ? size.ws_row : USUAL_LINES;
}

static bool is_in_background(void)
{
    pid_t foreground = tcgetpgrp(STDOUT_FILENO);
    return foreground > 0 && foreground != getpgrp();
}

static void take(struct screen *screen)
{
    if (tcgetattr(STDIN_FILENO, &screen->saved) == 0) {
        struct termios raw = screen->saved;
        raw.c_lflag &= ~(ICANON | ECHO);
        raw.c_iflag &= ~IXON; /* After Ctrl-S, a write would block while signals wait. */
        raw.c_cc[VMIN] = 1;
        raw.c_cc[VTIME] = 0;
        tcsetattr(STDIN_FILENO, TCSANOW, &raw);
        screen->keys = STDIN_FILENO;
    }
    send_text(TAKE);
    screen->is_taken = true;
}

void screen_release(struct screen *screen)
{
    if (screen->is_taken)
        send_text(RELEASE);
    if (screen->keys >= 0 && !is_in_background())
        tcsetattr(screen->keys, TCSANOW, &screen->saved);
    screen->is_taken = false;
    screen->keys = -1;
}

void screen_show(struct screen *screen, const struct buffer *lines)
{
    if (is_in_background())
        return;
    if (!screen->is_taken)
        take(screen);
    struct buffer out = {0};
    buffer_puts(&out, "\033[H");
    /* A newline after the last line could scroll the screen. */
    for (size_t i = 0; i + 1 < lines->size; i++) {
        if (lines->data[i] == '\n')
            buffer_puts(&out, "\033[K\r");
        buffer_putc(&out, lines->data[i]);
    }
    buffer_puts(&out, "\033[J");
    output_flush(&out);
    buffer_free(&out);
}

bool screen_take_signal(struct screen *screen)
{
    struct signalfd_siginfo info;
    if (read(screen->signals, &info, sizeof info) != sizeof info || info.ssi_signo == SIGWINCH)
        return true;
    int number = (int)info.ssi_signo;
    /* After SIGSTOP a shell has set its own modes, so SIGCONT starts afresh too. */
    screen_release(screen);
    if (number == SIGINT || number == SIGCONT)
        return number == SIGCONT;
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    raise(number);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    return number == SIGTSTP;
}

bool screen_take_keys(struct screen *screen)
{
    char keys[64];
    if (is_in_background()) {
        screen_release(screen);
        return true;
    }
    ssize_t count = read(screen->keys, keys, sizeof keys);
    if (count <= 0)
        return count < 0 && (errno == EINTR || errno == EAGAIN);
    return memchr(keys, 'q', count) == NULL && (count > 1 || keys[0] != 'Q');
}
