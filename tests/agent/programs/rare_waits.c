/* Blocks in each of the rarer calls until a child, which sees it asleep, lets it go on. Prints each
 * function's name and the nanoseconds that it took. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : (perror(#condition), exit(1)))
#define NAMED static __attribute__((noinline))

static int queue, semaphores, ends[2], others[2], file;
static struct {
    long type;
    char text[8];
} message = {1, ""};
static struct flock lock = {.l_type = F_WRLCK};

NAMED void on_msgrcv(void)
{
    CHECK(msgrcv(queue, &message, sizeof message.text, 0, 0) > 0);
}

NAMED void on_semop(void)
{
    CHECK(semop(semaphores, &(struct sembuf){.sem_op = -1}, 1) == 0);
}

NAMED void on_splice(void)
{
    CHECK(splice(ends[0], NULL, others[1], NULL, 1, 0) == 1);
}

NAMED void on_file_lock(void)
{
    CHECK(fcntl(file, F_SETLKW, &lock) == 0);
}

/* The sleep begins only once pclose has closed the pipe. */
NAMED void on_pclose(void)
{
    CHECK(pclose(popen("cat; sleep 0.1", "w")) == 0); /* NOLINT(cert-env33-c) */
}

/* Once the parent has been asleep for 50 ms. */
static void await_sleep(void)
{
    char path[64], text[256] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", getppid());
    while (strstr(text, ") S ") == NULL) {
        FILE *status = fopen(path, "r");
        CHECK(status != NULL && fgets(text, sizeof text, status) != NULL);
        fclose(status);
    }
    usleep(50000);
}

static void help(void)
{
    CHECK(fcntl(file, F_SETLK, &lock) == 0);
    await_sleep();
    CHECK(msgsnd(queue, &message, sizeof message.text, 0) == 0);
    await_sleep();
    CHECK(semop(semaphores, &(struct sembuf){.sem_op = 1}, 1) == 0);
    await_sleep();
    CHECK(write(ends[1], "x", 1) == 1);
    await_sleep();
    _exit(0);
}

static long long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void measure(const char *name, void (*function)(void))
{
    long long start = now();
    function();
    printf("%s %lld\n", name, now() - start);
}

int main(void)
{
    CHECK((queue = msgget(IPC_PRIVATE, 0600)) >= 0);
    CHECK((semaphores = semget(IPC_PRIVATE, 1, 0600)) >= 0);
    CHECK(pipe(ends) == 0 && pipe(others) == 0);
    CHECK((file = open("locked", O_CREAT | O_RDWR, 0600)) >= 0);
    if (fork() == 0)
        help();
    measure("on_msgrcv", on_msgrcv);
    measure("on_semop", on_semop);
    measure("on_splice", on_splice);
    measure("on_file_lock", on_file_lock);
    measure("on_pclose", on_pclose);
    CHECK(msgctl(queue, IPC_RMID, NULL) == 0 && semctl(semaphores, 0, IPC_RMID) == 0);
    return wait(NULL) < 0;
}
