// Starts the interpreter in the first thread, lends that thread's state to another, and allocates while that runs Python.
#include "case.h"

#include <pthread.h>
#include <stdatomic.h>

void Py_InitializeEx(int handles_signals);
void *PyEval_SaveThread(void);
void PyEval_RestoreThread(void *state);
int PyRun_SimpleString(const char *script);
void *PyThread_allocate_lock(void);
void PyThread_free_lock(void *lock);

MALLOC_SITE(site_outside)

// It allocates through the interpreter, as any thread does that has the interpreter linked into its executable.
SITE void site_inside(void) {
    void *lock = PyThread_allocate_lock();
    PyThread_free_lock(lock);
    KEEP(lock);
}

static atomic_int has_begun, is_done;

// Deep calls make the interpreter map and unmap the memory of its frames.
static void *borrow(void *state) {
    PyEval_RestoreThread(state);
    if (PyRun_SimpleString("def descend(depth): return depth and descend(depth - 1)")) abort();
    has_begun = 1;
    if (PyRun_SimpleString("for _ in range(1000): descend(600)")) abort();
    PyEval_SaveThread();
    is_done = 1;
    return NULL;
}

int main(void) {
    Py_InitializeEx(0);
    pthread_t borrower;
    pthread_create(&borrower, NULL, borrow, PyEval_SaveThread());
    while (!has_begun) usleep(100);
    do {
        churn(site_outside, 1, 100);
        site_inside();
    } while (!is_done);
    return pthread_join(borrower, NULL);
}
