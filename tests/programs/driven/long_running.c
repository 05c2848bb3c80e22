// Does what would use up a machine if it were recorded for long. The first argument says what:
//   crowd N    N children allocate at once; it prints the most disk space that the folder `out` took meanwhile
//   work       allocates until the trace has some 2 MB
//   log        allocates, and writes a log of 2 MB to the folder `out`
//   kill HOW   100 children each leak 10 blocks and die by a signal; it then waits until their journals are gone
//   strike     40 busy children are killed at any moment; it prints how many calls they completed
//   fell       one child dies with a full journal; it prints its own RSS in KiB once that is gone
//   stacks     allocates from 100,000 deep stacks three times over; it prints its RSS in KiB after each round
//   nap        allocates one block after 1.5 s
#include "case.h"
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>

MALLOC_SITE(site_work)
MALLOC_SITE(site_late)

// Sizes that follow no pattern, so that the trace is large.
static void work(int count) {
    for (int i = 0; i < count; i++) churn(site_work, 1, random() % 100000);
}

// The disk space of the files in `out` whose names hold this text.
static long disk_bytes(const char *text) {
    long bytes = 0;
    struct stat file;
    DIR *folder = opendir("out");
    for (struct dirent *entry; (entry = readdir(folder));) {
        if (strstr(entry->d_name, text) && fstatat(dirfd(folder), entry->d_name, &file, 0) == 0) {
            bytes += file.st_blocks * 512;
        }
    }
    closedir(folder);
    return bytes;
}

static void crowd(int children) {
    for (int i = 0; i < children; i++) {
        if (fork() == 0) work(3000000 / children), exit(0);
    }
    long most = 0;
    while (waitpid(-1, NULL, WNOHANG) >= 0) {
        long bytes = disk_bytes("trace");
        if (bytes > most) most = bytes;
        usleep(2000);
    }
    printf("%ld\n", most);
}

static void write_log(void) {
    static char line[4000];
    int log = open("out/log", O_WRONLY | O_CREAT, 0600);
    for (int i = 0; i < 500; i++) {
        work(10000);
        CHECK(write(log, line, sizeof line) == sizeof line);
    }
}

static void kill_children(const char *how) {
    if (strcmp(how, "unawaited") == 0) signal(SIGCHLD, SIG_IGN);
    // The children of another user cannot make journals of their own.
    if (strcmp(how, "guests") == 0) drop_root();
    for (int i = 0; i < 100; i++) {
        if (fork() == 0) leak(site_work, 10, 100), raise(SIGTERM);
        wait(NULL);
    }
    alarm(100);
    while (disk_bytes(".journal") > 1 << 20) usleep(100000);
}

static void strike(void) {
    volatile long *calls = mmap(NULL, sizeof *calls, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < 40; i++) {
        pid_t child = fork();
        while (child == 0) work(1), ++*calls;
        usleep(i * i * 20);
        CHECK(kill(child, SIGKILL) == 0 && wait(NULL) == child);
    }
    printf("%ld\n", *calls);
}

static void print_rss(void) {
    char text[100] = {0};
    long pages;
    CHECK(read(open("/proc/self/statm", O_RDONLY), text, 99) > 0 && sscanf(text, "%*d %ld", &pages) == 1);
    dprintf(1, "%ld\n", pages * getpagesize() / 1024);
}

static void fell(void) {
    if (fork() == 0) work(100000), raise(SIGTERM);
    wait(NULL);
    // A child that is killed in the midst of a write may leave its journal.
    for (int look = 0; look < 100 && disk_bytes(".journal") > 1 << 20; look++) usleep(100000);
    print_rss();
}

static uint64_t path;

FRAME void descend(int depth);
FRAME void left(int depth) { descend(depth - 1); KEEP(depth); }
FRAME void right(int depth) { descend(depth - 1); KEEP(depth + 1); }

FRAME void descend(int depth) {
    if (depth == 0) leak(site_work, 1, 8);
    else (path >> depth & 1 ? left : right)(depth);
    KEEP(depth);
}

static void visit_stacks(void) {
    for (volatile int round = 0; round < 3; round++) {
        for (uint64_t i = 0; i < 100000; i++) path = i * 0x9e3779b97f4a7c15, descend(21);
        print_rss();
    }
}

int main(int argc, char **argv) {
#define TOLD(what) (argc > 1 && strcmp(argv[1], what) == 0)
    if (TOLD("crowd")) crowd(atoi(argv[2]));
    if (TOLD("work")) work(800000);
    if (TOLD("log")) write_log();
    if (TOLD("kill")) kill_children(argv[2]);
    if (TOLD("strike")) strike();
    if (TOLD("fell")) fell();
    if (TOLD("stacks")) visit_stacks();
    if (TOLD("nap")) usleep(1500000), leak(site_late, 1, 100);
    return 0;
}
