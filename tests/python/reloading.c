// Loads and unloads the libpython that its argument names until the loader gives it the same place and record again.
// Only then does it run a script.
#include <dlfcn.h>
#include <stddef.h>

enum { MOST_ROUNDS = 50 };

int main(int count, char **arguments) {
    void *last_python = NULL, *last_run = NULL;
    for (int round = 1;; round++) {
        void *python = dlopen(arguments[count - 1], RTLD_NOW | RTLD_GLOBAL);
        if (!python) return 2;
        int (*run)(const char *) = dlsym(python, "PyRun_SimpleString");
        if ((python == last_python && run == last_run) || round == MOST_ROUNDS) {
            ((void (*)(void))dlsym(python, "Py_Initialize"))();
            return run("import itertools\n"
                       "def site_script():\n"
                       "    for _ in itertools.repeat(0, 3500): bytes(200)\n"
                       "site_script()\n");
        }
        // A stack leads through the library.
        void *(*make_lock)(void) = dlsym(python, "PyThread_allocate_lock");
        void (*free_lock)(void *) = dlsym(python, "PyThread_free_lock");
        free_lock(make_lock());
        last_python = python;
        last_run = run;
        dlclose(python);
    }
}
