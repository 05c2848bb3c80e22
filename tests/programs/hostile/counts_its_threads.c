// Counts its threads as sandboxes do before they close: by the links and entries of /proc/self/task, and, where
// it has one, in its stat and status.
// exit: 0
// expect: site_between allocations=5000 leaked_bytes=0
#include "case.h"
#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

// What a program calls that was linked before glibc 2.33.
int old_fstatat(int version, int fd, const char *path, struct stat *found, int flags);
__asm__(".symver old_fstatat, __fxstatat64@GLIBC_2.4");

MALLOC_SITE(site_between)

static int count_entries(const char *path) {
    DIR *folder = opendir(path);
    int count = 0;
    for (struct dirent *entry; (entry = readdir(folder));) count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

static void expect_threads(unsigned threads) {
    int proc = open("/proc", O_DIRECTORY), task = open("/proc/self/task", O_DIRECTORY);
    char by_pid[64];
    sprintf(by_pid, "/proc/%d/task/.", getpid());
    struct stat found;
    struct statx extended;
#define LINKS(call) CHECK((call) == 0 && found.st_nlink == 2 + threads)
    LINKS(fstatat(proc, "self/task/", &found, 0));
    LINKS(old_fstatat(1, proc, "self/task/", &found, 0));
    LINKS(stat("/proc/self/task", &found));
    LINKS(lstat(by_pid, &found));
    churn(site_between, 1000, 16);
    LINKS(fstat(task, &found));
    LINKS(fstatat(task, "", &found, AT_EMPTY_PATH));
    LINKS(syscall(SYS_newfstatat, proc, "self/task", &found, 0));
    CHECK(statx(proc, "self/task", 0, STATX_BASIC_STATS, &extended) == 0 && extended.stx_nlink == 2 + threads);
    CHECK(count_entries("/proc/self/task") == (int)threads);
    CHECK(old_fstatat(1, proc, "missing", &found, 0) == -1 && errno == ENOENT);
    close(proc);
    close(task);
}

static void expect_one_in_files(void) {
    char text[4096] = "";
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(text, sizeof text, status) && strncmp(text, "Threads:", 8) != 0) {}
    CHECK(strcmp(text, "Threads:\t1\n") == 0);
    fclose(status);

    sprintf(text, "/proc/%d/stat", getpid());
    int file = open(text, O_RDONLY);
    CHECK(read(file, text, sizeof text - 1) > 0);
    char *field = strchr(text, ')');
    for (int number = 3; number <= 20; number++) field = strchr(field, ' ') + 1;
    CHECK(atoi(field) == 1);
    churn(site_between, 1000, 16);
    close(file);
}

static void *count_from_a_thread(void *unused) {
    expect_threads(2);
    return unused;
}

int main(void) {
    expect_threads(1);
    expect_one_in_files();
    pid_t child = fork();
    if (child == 0) {
        expect_threads(1);
        expect_one_in_files();
        exit(0);
    }
    reap(child);
    join_thread(start_thread(count_from_a_thread, NULL));
    return 0;
}
