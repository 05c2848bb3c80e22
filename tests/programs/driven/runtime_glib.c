// Makes GLib keep its types, quarks and default context. With an argument, it also leaks.
#include "case.h"
#include <glib-object.h>

typedef struct { GObject parent; } Item;
typedef struct { GObjectClass parent; } ItemClass;
G_DEFINE_TYPE(Item, item, G_TYPE_OBJECT)

static int leaks;

SITE void site_class_init(void) { KEEP(g_malloc(10)); }
static void set(GObject *object, guint id, const GValue *value, GParamSpec *spec) {}

static void item_class_init(ItemClass *class) {
    G_OBJECT_CLASS(class)->set_property = set;
    g_object_class_install_property(G_OBJECT_CLASS(class), 1, g_param_spec_int("size", "", "", 0, 9, 0, G_PARAM_WRITABLE));
    g_signal_new("changed", item_get_type(), G_SIGNAL_RUN_LAST, 0, NULL, NULL, NULL, G_TYPE_NONE, 0);
    if (leaks) site_class_init();
}

static void item_init(Item *item) {}
static void changed(void) {}
static void *work(void *unused) { return NULL; }
static void job(void *item, void *unused) {}
static gboolean quit(void *loop) { return g_main_loop_quit(loop), G_SOURCE_REMOVE; }

SITE void site_string(void) { KEEP(g_string_new("kept")); }
SITE void site_list(void) { KEEP(g_list_append(NULL, "kept")); }
SITE void site_table(void) { KEEP(g_hash_table_new(NULL, NULL)); }
SITE void site_object(void) { KEEP(g_object_new(item_get_type(), NULL)); }
SITE void site_source(void) { KEEP(g_timeout_add_seconds(1000, quit, NULL)); }
SITE void site_context(void) { KEEP(g_main_context_new()); }
SITE void site_pool(void) { KEEP(g_thread_pool_new(job, NULL, 2, FALSE, NULL)); }

int main(int count, char **arguments) {
    leaks = count > 1;
    g_set_prgname("app");
    g_print("%s %s %u\n", g_get_home_dir(), g_get_tmp_dir(), g_quark_from_string("name") + g_random_int() % 1);
    GHashTable *table = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_hash_table_add(table, g_strdup("key"));
    g_hash_table_unref(table);
    g_list_free(g_list_append(NULL, "item"));
    g_string_free(g_string_new("text"), TRUE);
    g_variant_unref(g_variant_ref_sink(g_variant_new("(is)", 1, "text")));
    g_date_time_unref(g_date_time_new_now_local());

    GObject *item = g_object_new(item_get_type(), "size", 1, NULL);
    g_signal_connect(item, "changed", changed, NULL);
    g_signal_emit_by_name(item, "changed");
    g_object_unref(item);

    GMainLoop *loop = g_main_loop_new(NULL, FALSE);
    g_idle_add(quit, loop);
    g_main_loop_run(loop);
    g_main_loop_unref(loop);
    g_thread_join(g_thread_new("worker", work, NULL));
    GThreadPool *pool = g_thread_pool_new(job, NULL, 2, FALSE, NULL);
    g_thread_pool_push(pool, pool, NULL);
    // GLib 2.74 never frees a pool that still has an idle worker.
    while (g_thread_pool_get_num_threads(pool) != 0) g_usleep(1000);
    g_thread_pool_free(pool, FALSE, TRUE);

    if (leaks) site_string(), site_list(), site_table(), site_object(), site_source(), site_context(), site_pool();
}
