/* Does as a compiler at run time does, always at one address. Each argument is a step.
 *
 *   map=NAME, dump=NAME, gdb=NAME   lists the code under that name
 *   bare, framed, tabled            makes code with no frame, with a frame pointer, or with tables
 *   register                        gives those tables to libgcc, which it loads only now
 *   first, second, third            runs the code for a while, from a function of that name
 *   fork ... end                    a child takes these steps, once its parent has taken the rest
 *   finish                          says so
 *   pause                           prints its pid and reads a line
 */
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CODE ((void *)0x200000000000)
#if defined(__aarch64__)
#define MACHINE EM_AARCH64
#define LOOP "\x00\x04\x00\xf1\xe1\xff\xff\x54" /* subs x0, x0, 1; b.ne */
#define PUSH "\xfd\x7b\xbf\xa9"                 /* stp x29, x30, [sp, -16]! */
#define POP "\xfd\x7b\xc1\xa8"
#define RETURN "\xc0\x03\x5f\xd6"
static const char bare[] = LOOP RETURN, framed[] = PUSH "\xfd\x03\x00\x91" LOOP POP RETURN;
/* This one clears x29 and x30. */
static const char tabled[] = PUSH "\x1d\x00\x80\xd2\x1e\x00\x80\xd2" LOOP POP RETURN;
#define COMMON_RULES 1, 0, 4, 0x78, 30, 0x0c, 31, 0
#define RULES 0x41, 0x0e, 16, 0x9d, 2, 0x9e, 1, 0x45, 0x0e, 0, 0xdd, 0xde
#else
#define MACHINE EM_X86_64
#define LOOP "\x48\xff\xcf\x75\xfb" /* dec %rdi; jnz */
static const char bare[] = LOOP "\xc3", framed[] = "\x55\x48\x89\xe5" LOOP "\x5d\xc3";
/* push %rbp; sub $32,%rsp; xor %ebp,%ebp; the loop; add $32,%rsp; pop %rbp; ret */
static const char tabled[] = "\x55\x48\x83\xec\x20\x31\xed" LOOP "\x48\x83\xc4\x20\x5d\xc3";
#define COMMON_RULES 1, 0, 1, 0x78, 16, 0x0c, 7, 8, 0x90, 1
#define RULES 0x41, 0x0e, 16, 0x86, 2, 0x44, 0x0e, 48, 0x4b, 0x0e, 16, 0x41, 0x0e, 8, 0xc6
#endif

enum { CODE_SIZE = 64, RUN_NS = 150000000 };

static int64_t now_ns(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void list_in_map(const char *name)
{
    char path[32];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "a");
    fprintf(map, "%lx %x %s\n", (uintptr_t)CODE, CODE_SIZE, name);
    fclose(map);
}

static void list_in_dump(const char *name)
{
    static int fd, owner;
    uint32_t pid = getpid();
    if (owner != getpid()) {
        char path[32];
        snprintf(path, sizeof path, "jit-%d.dump", owner = getpid());
        fd = open(path, O_RDWR | O_CREAT | O_TRUNC, 0644);
        const uint32_t header[10] = {0x4a695444, 1, sizeof header, MACHINE, 0, pid};
        if (write(fd, header, sizeof header) < 0 ||
            mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) == MAP_FAILED)
            abort();
    }
    struct {
        uint32_t type, size;
        int64_t time_ns;
        uint32_t pid, tid;
        void *mapped_at, *start;
        uint64_t code_size, index;
        char name_and_code[64 + CODE_SIZE];
    } load = {0, sizeof load, now_ns(CLOCK_MONOTONIC), pid, pid, CODE, CODE, CODE_SIZE, 0, ""};
    memcpy(stpcpy(load.name_and_code, name) + 1, CODE, CODE_SIZE);
    if (write(fd, &load, sizeof load) < 0)
        abort();
}

static struct __attribute__((packed, aligned(8))) {
    uint32_t common_size, id;
    uint8_t common[16];
    uint32_t size, back;
    void *start;
    uint64_t code_size;
    uint8_t rules[16];
    uint32_t end;
} tables = {20, 0, {COMMON_RULES}, 36, 28, CODE, CODE_SIZE, {RULES}, 0};

/* Not exported, as in most executables. */
struct {
    uint32_t version, action;
    void *changed, *first;
} __jit_debug_descriptor = {.version = 1};

static void list_for_gdb(const char *name)
{
    struct image {
        Elf64_Ehdr header;
        Elf64_Shdr sections[5];
        Elf64_Sym symbols[2];
        char names[96];
        void *entry[4];
    } *image = calloc(1, sizeof *image);
    *image = (struct image){
        .header = {ELFMAG, ET_REL, .e_shoff = offsetof(struct image, sections), .e_shnum = 5,
                   .e_shstrndx = 4},
        .sections = {{0},
                     {0, SHT_NOBITS, SHF_ALLOC | SHF_EXECINSTR, (uintptr_t)CODE,
                      .sh_size = CODE_SIZE},
                     {1, SHT_PROGBITS, SHF_ALLOC, (uintptr_t)&tables, .sh_size = sizeof tables},
                     {0, SHT_SYMTAB, .sh_offset = offsetof(struct image, symbols),
                      sizeof image->symbols, .sh_link = 4},
                     {0, SHT_STRTAB, .sh_offset = offsetof(struct image, names),
                      sizeof image->names}},
        .symbols[1] = {11, STT_FUNC, .st_shndx = 1, .st_size = CODE_SIZE},
        .names = "\0.eh_frame",
        .entry = {NULL, NULL, image, (void *)offsetof(struct image, entry)},
    };
    snprintf(image->names + 11, sizeof image->names - 11, "%s", name);
    *(void *volatile *)&__jit_debug_descriptor.first = image->entry;
}

/* As a plug-in that is linked with libgcc would. */
static void register_tables(void)
{
    void *libgcc = dlopen("libgcc_s.so.1", RTLD_NOW);
    void *global = dlsym(RTLD_DEFAULT, "__register_frame");
    ((void (*)(void *))(global ? global : dlsym(libgcc, "__register_frame")))(&tables);
    void *bases[3];
    if (((void *(*)(void *, void *))dlsym(libgcc, "_Unwind_Find_FDE"))(CODE, bases) != &tables.size)
        abort();
}

#define RUNNER(name)                                                                               \
    __attribute__((noinline)) static void name(void)                                               \
    {                                                                                              \
        __asm__ volatile("# " #name); /* Or equal functions would be merged. */                    \
        __builtin___clear_cache(CODE, (char *)CODE + CODE_SIZE);                                   \
        for (int64_t end = now_ns(CLOCK_THREAD_CPUTIME_ID) + RUN_NS;                               \
             now_ns(CLOCK_THREAD_CPUTIME_ID) < end;)                                               \
            ((void (*)(long))CODE)(3000000);                                                       \
    }
RUNNER(first)
RUNNER(second)
RUNNER(third)

static void take_step(const char *step)
{
    const char *name = strchr(step, '=') ? strchr(step, '=') + 1 : "";
    if (strncmp(step, "map=", 4) == 0)
        list_in_map(name);
    else if (strncmp(step, "dump=", 5) == 0)
        list_in_dump(name);
    else if (strncmp(step, "gdb=", 4) == 0)
        list_for_gdb(name);
    else if (strcmp(step, "bare") == 0)
        memcpy(CODE, bare, sizeof bare);
    else if (strcmp(step, "framed") == 0)
        memcpy(CODE, framed, sizeof framed);
    else if (strcmp(step, "tabled") == 0)
        memcpy(CODE, tabled, sizeof tabled);
    else if (strcmp(step, "register") == 0)
        register_tables();
    else if (strcmp(step, "first") == 0)
        first();
    else if (strcmp(step, "second") == 0)
        second();
    else if (strcmp(step, "third") == 0)
        third();
    else if (strcmp(step, "finish") == 0)
        puts("finished");
    else if (strcmp(step, "pause") != 0 || printf("paused %d\n", getpid()) < 0 || fflush(stdout) ||
             fgets((char[8]){0}, 8, stdin) == NULL)
        abort();
}

int main(int count, char **steps)
{
    int turn[2];
    if (mmap(CODE, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != CODE ||
        pipe(turn) != 0)
        abort();
    printf("pid %d\n", getpid());
    fflush(stdout);
    for (int i = 1; i < count && strcmp(steps[i], "end") != 0; i++) {
        if (strcmp(steps[i], "fork") != 0) {
            take_step(steps[i]);
        } else if (fork() == 0) {
            close(turn[1]);
            if (read(turn[0], &(char){0}, 1) != 0)
                abort();
            printf("pid %d\n", getpid());
        } else {
            while (strcmp(steps[i], "end") != 0)
                i++;
        }
    }
    close(turn[1]);
    wait(NULL);
    return 0;
}
