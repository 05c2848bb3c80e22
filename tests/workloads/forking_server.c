// A server that forks for each request, and counts for itself.
// Usage: forking_server REQUESTS CALLS [PAUSE_US]. With 0 requests it goes on until a file named "stop" exists.
// For each request the server replaces CALLS blocks, and the child makes 20 and leaks one.
// The server also leaks a block for each of the first 1,000.
// Every 16th child is killed. It prints how many requests it has served.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void *cache[1000];
void *volatile kept;

__attribute__((noipa)) static void site_cache(void) {
    int slot = rand() % 1000;
    free(cache[slot]);
    cache[slot] = malloc(16 + rand() % 2000);
}

__attribute__((noipa)) static void site_drip(void) { kept = malloc(100); }

__attribute__((noipa)) static void site_request(void) {
    for (int block = 0; block < 20; block++) {
        kept = malloc(64);
        if (block != 0) free(kept);
    }
}

int main(int count, char **words) {
    if (count < 3) return 2;
    long requests = atol(words[1]), calls = atol(words[2]), pause_us = count > 3 ? atol(words[3]) : 0, served = 0;
    for (; requests ? served < requests : access("stop", F_OK) != 0; served++) {
        for (long call = 0; call < calls; call++) site_cache();
        if (served < 1000) site_drip();
        pid_t child = fork();
        if (child == 0) {
            site_request();
            if (served % 16 == 15) raise(SIGKILL);
            exit(0);
        }
        if (child < 0 || waitpid(child, NULL, 0) != child) return 1;
        usleep(pause_us);
    }
    printf("%ld\n", served);
}
