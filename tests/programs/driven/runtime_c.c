// Makes glibc keep blocks of every kind. With an argument, it also leaks what a caller should free.
#include "case.h"
#include <dirent.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <grp.h>
#include <iconv.h>
#include <libintl.h>
#include <locale.h>
#include <netdb.h>
#include <pwd.h>
#include <time.h>
#include <wchar.h>

static void nothing(void) {}

static void *use_thread_data(void *plugin) {
    KEEP(((void *(*)(void))dlsym(plugin, "touch_thread_local"))());
    pthread_exit(NULL);
}

static void use_the_runtime(void) {
    CHECK(setenv("TZ", "Europe/Paris", 1) == 0 && putenv("ADDED=1") == 0);
    time_t now = time(NULL);
    KEEP(localtime(&now));

    CHECK(setlocale(LC_ALL, "C.UTF-8"));
    freelocale(newlocale(LC_ALL_MASK, "C.utf8", NULL));
    bindtextdomain("app", "/nowhere");
    textdomain("app");
    wchar_t wide[8];
    CHECK(mbstowcs(wide, "abc", 8) == 3);
    iconv_close(iconv_open("ISO-8859-2", "UTF-8"));
    printf("%s %s %s\n", gettext("hello"), strerror(12345), strsignal(99));
    CHECK(getwchar() == WEOF);

    KEEP(getpwnam("root"));
    KEEP(getgrgid(0));
    KEEP(getservbyname("http", "tcp"));

    pthread_key_t key;
    for (int i = 0; i < 100; i++) {
        CHECK(atexit(nothing) == 0 && at_quick_exit(nothing) == 0 && pthread_atfork(nothing, NULL, NULL) == 0);
        CHECK(pthread_key_create(&key, NULL) == 0 && pthread_setspecific(key, &key) == 0);
    }

    void *plugin = dlopen("./libruntime_c.lib.so", RTLD_NOW | RTLD_GLOBAL);
    CHECK(plugin);
    join_thread(start_thread(use_thread_data, plugin));
    void *frames[4];
    CHECK(backtrace(frames, 4) > 0);
    CHECK(!dlopen("./absent.so", RTLD_NOW) && dlerror());
}

#define LEAK(name, call) \
    SITE void site_##name(void) { \
        char *text = NULL; \
        size_t size = 0; \
        KEEP(call); \
        KEEP(text + size); \
    }

LEAK(strdup, strdup("kept"))
LEAK(fopen, fopen("/dev/null", "r"))
LEAK(getline, getline(&text, &size, fmemopen("a line\n", 7, "r")))
LEAK(asprintf, asprintf(&text, "%d", getpid()))
LEAK(opendir, opendir("."))
LEAK(realpath, realpath(".", NULL))
LEAK(newlocale, newlocale(LC_ALL_MASK, "C.UTF-8", NULL))
LEAK(iconv_open, iconv_open("ISO-8859-2", "UTF-8"))

int main(int count, char **arguments) {
    if (count > 1) setenv("PLUGIN_LEAKS", arguments[1], 1);
    use_the_runtime();
    if (count > 1) {
        site_strdup(), site_fopen(), site_getline(), site_asprintf();
        site_opendir(), site_realpath(), site_newlocale(), site_iconv_open();
    }
    // Exit would run the handlers and free their lists.
    fflush(stdout);
    _exit(0);
}
