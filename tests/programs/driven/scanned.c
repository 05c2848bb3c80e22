// A server to scan, driven by one letter at a time. It loses blocks only when it is told to.
#include "case.h"
#include "track.h"
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <ucontext.h>

MALLOC_SITE(site_kept)
MALLOC_SITE(site_lost)
MALLOC_SITE(site_request)
MALLOC_SITE(site_in_register)
MALLOC_SITE(site_from_withheld)
MALLOC_SITE(site_result)
MALLOC_SITE(site_hidden)
HEAP_SITE(site_cell)

static void *volatile kept[1000];
static int kept_count;
static void *passed_on;
static volatile sig_atomic_t child_signals;

static void keep(void *block) { kept[kept_count++] = block; }

static void count_signal(int signal) { child_signals++; }

FRAME void wipe_stack(void) {
    char room[16384];
    memset(room, 0, sizeof room);
    KEEP(room);
}

// Keeps its blocks in registers, in a table that is being moved, and on their way to another thread.
static void *serve(void *started) {
    pthread_barrier_wait(started);
    for (;;) {
        void **table = NULL;
        for (int i = 0; i < 40; i++) {
            CHECK(table = realloc(table, (i + 1) * 200));
            table[i] = site_request(24);
        }
        for (int i = 0; i < 40; i++) free(__atomic_exchange_n(&passed_on, table[i], __ATOMIC_ACQ_REL));
        free(table);
        usleep(200);
    }
}

static void *wait_for_ever(void *started) {
    struct epoll_event event;
    int poller = epoll_create1(0);
    void *block = site_in_register(77);
    wipe_stack();
    pthread_barrier_wait(started);
    CHECK(epoll_wait(poller, &event, 1, -1) == 1);
    return block;
}

// Returns once the thread runs. A scan does not list one that has yet to start.
static void start_running(void *(*body)(void *)) {
    pthread_barrier_t started;
    pthread_barrier_init(&started, NULL, 2);
    start_thread(body, &started);
    pthread_barrier_wait(&started);
    pthread_barrier_destroy(&started);
}

// Gives `action` for the calls that only a scan makes, on every thread.
static void forbid_scans(uint32_t action) {
#define FORBID(call) BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_##call, 0, 1), BPF_STMT(BPF_RET, action)
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), FORBID(ptrace), FORBID(process_vm_readv), FORBID(get_robust_list),
        FORBID(mincore), FORBID(fstatfs), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter) == 0);
}

FRAME void withhold_from_children(void) {
    void **page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(madvise(page, 4096, MADV_DONTFORK) == 0);
    *page = site_from_withheld(55);
}

// Fills an arena with three cells. The first is kept and leads to the second.
FRAME void fill_arena(void) {
    track_heap heap = track_heap_create("cells", TRACK_ARENA);
    void **arena = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 1; i <= 3; i++) site_cell(heap, arena + 8 * i, 32);
    arena[8] = arena + 16;
    arena[16] = site_kept(100);
    keep(arena + 8);
}

static void *return_block(void *tid) {
    *(volatile pid_t *)tid = gettid();
    return site_result(66);
}

// Writes one page of 128 GiB.
static void use_vast_reservation(void) {
    char *start = mmap(NULL, 128ul << 30, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(start != MAP_FAILED);
    *start = 1;
}

// Lets a thread end, and never collects its result.
static void leave_unjoined(void) {
    static volatile pid_t tid;
    start_thread(return_block, (void *)&tid);
    while (!tid || tgkill(getpid(), tid, 0) == 0) usleep(100);
}

FRAME void map_past_hooks(void) {
    long protection = PROT_READ | PROT_WRITE, flags = MAP_PRIVATE | MAP_ANONYMOUS;
    void **page = (void **)syscall(SYS_mmap, 0L, 4096L, protection, flags, -1L, 0L);
    page[3] = site_hidden(88);
}

static void take_commands(void);
static ucontext_t context;

static void run_coroutine(void) {
    void *volatile block = site_hidden(99);
    memset(&context, 0, sizeof context);
    take_commands();
    exit(!block);
}

// Goes on with the commands on a stack that is a block, to which nothing but the stack pointer leads.
static void switch_to_coroutine(void) {
    CHECK(getcontext(&context) == 0);
    context.uc_stack = (stack_t){.ss_sp = site_hidden(100 << 10), .ss_size = 100 << 10};
    makecontext(&context, run_coroutine, 0);
    setcontext(&context);
}

FRAME void obey(char letter) {
    pid_t child;
    switch (letter) {
    case 'k': for (int i = 0; i < 10; i++) keep(strcpy(site_kept(100), "a secret of the program's")); break;
    case 'l': leak(site_lost, 10, 48); break;
    case 'a': fill_arena(); break;
    case 'b': keep(memset(malloc(300 << 20), 1, 300 << 20)); break;
    case 'v': use_vast_reservation(); break;
    case 'd': withhold_from_children(); break;
    case 'j': leave_unjoined(); break;
    case 'r': map_past_hooks(); break;
    case 'o': switch_to_coroutine(); break;
    case 't': for (int i = 0; i < 3; i++) start_running(serve); break;
    case 'e': start_running(wait_for_ever); break;
    case 's': track_scan("own"); break;
    case 'S': track_scan(NULL); break;
    case 'x': forbid_scans(SECCOMP_RET_KILL_PROCESS); break;
    case 'u': drop_root(); break;
    case 'n': CHECK(prctl(PR_SET_DUMPABLE, 0) == 0); break;
    case 'p': CHECK(setrlimit(RLIMIT_NPROC, &(struct rlimit){0, 0}) == 0); break;
    case 'z': CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){2 << 20, 2 << 20}) == 0); break;
    case 'c': CHECK(child_signals == 0 && wait(NULL) == -1 && errno == ECHILD); break;
    case 'f':
        if ((child = fork()) == 0) {
            leak(site_lost, 5, 48);
            wipe_stack();
            _exit(0);
        }
        reap(child);
    }
}

static void take_commands(void) {
    static int step;
    char letter = 0;
    while (letter != 'q') {
        obey(letter);
        wipe_stack();
        dprintf(1, "step %d in %d.\n", step++, getpid());
        CHECK(read(0, &letter, 1) == 1);
    }
}

// With arguments, it runs a command under a filter that kills (`kill`) or refuses (`refuse`) a scan's calls.
int main(int count, char **arguments) {
    if (count > 2) {
        forbid_scans(strcmp(arguments[1], "kill") == 0 ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ERRNO | EPERM);
        CHECK(execv(arguments[2], arguments + 2) == 0);
    }
    signal(SIGCHLD, count_signal);
    take_commands();
    return 0;
}
