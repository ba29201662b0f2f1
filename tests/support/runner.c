/* Runs the registered suites: all, or those whose names contain one of the arguments. */
#include "runner.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct registered {
    char *suite;
    const TTest *test;
    int count;
};

static GArray *registry;
static int *skipped; /* shared with the tests' processes */
static char *session_folder, *scratch_folder;

void test_register(const char *file, const TTest *test, int count)
{
    if (!registry)
        registry = g_array_new(false, false, sizeof(struct registered));
    const char *name = file + strlen("tests/");
    const struct registered entry = {g_strndup(name, strlen(name) - strlen(".c")), test, count};
    g_array_append_val(registry, entry);
}

void skip(const char *format, ...)
{
    printf("SKIP %s: %s\n", tcase_name(), VFORMAT(format));
    fflush(stdout);
    ++*skipped;
    _exit(0);
}

const char *session(void)
{
    return session_folder;
}

const char *scratch(void)
{
    if (!scratch_folder) {
        scratch_folder = format("%s/scratch/XXXXXX", session_folder);
        ck_assert(g_mkdtemp(scratch_folder) && chmod(scratch_folder, 0777) == 0);
    }
    return scratch_folder;
}

static void shell(const char *script)
{
    char *argv[] = {"/bin/sh", "-ec", (char *)script, nullptr};
    int status = -1;
    if (!g_spawn_sync(nullptr, argv, nullptr, 0, nullptr, nullptr, nullptr, nullptr, &status,
                      nullptr) ||
        status)
        g_error("failed: %s", script);
}

/* The checkout may be closed to other users, so programs run from a copy in a public folder. */
static void open_session(const char *self)
{
    session_folder = g_dir_make_tmp("errbar-tests-XXXXXX", nullptr);
    g_autofree char *build = g_path_get_dirname(self);
    g_setenv("SESSION", session_folder, true);
    g_setenv("BUILT", build, true);
    shell("umask 022; chmod 755 \"$SESSION\"; mkdir \"$SESSION/bin\" \"$SESSION/scratch\";"
          "cp -r tests/fixtures include \"$SESSION\";"
          "find \"$BUILT\" -maxdepth 1 -type f -name '*errbar*' -exec cp {} \"$SESSION/bin\" ';'");
    g_setenv("PATH", format("%s/bin:%s", session_folder, g_getenv("PATH")), true);
    g_setenv("FIXTURES", format("%s/fixtures", session_folder), true);
    umask(022);
}

static bool is_wanted(const char *suite, char **filters)
{
    for (char **filter = filters; *filter; filter++)
        if (strstr(suite, *filter))
            return true;
    return !*filters;
}

int main(int, char **argv)
{
    skipped =
        mmap(nullptr, sizeof *skipped, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    open_session(argv[0]);
    check_set_max_msg_size(1 << 16);

    SRunner *runner = srunner_create(nullptr);
    Suite *suite = nullptr;
    const char *suite_name = "";
    for (guint i = 0; i < registry->len; i++) {
        const struct registered *entry = &g_array_index(registry, struct registered, i);
        if (!is_wanted(format("%s/%s", entry->suite, entry->test->name), argv + 1))
            continue;
        if (!g_str_equal(suite_name, entry->suite)) {
            suite_name = entry->suite;
            suite = suite_create(suite_name);
            srunner_add_suite(runner, suite);
        }
        TCase *test_case = tcase_create(entry->test->name);
        tcase_set_timeout(test_case, 120);
        tcase_add_loop_test(test_case, entry->test, 0, entry->count);
        suite_add_tcase(suite, test_case);
    }
    srunner_run_all(runner, CK_ENV);
    const int ran = srunner_ntests_run(runner), failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    shell("chmod -R u+rwX \"$SESSION\"; rm -rf \"$SESSION\"");
    printf("%d passed, %d failed, %d skipped\n", ran - failed - *skipped, failed, *skipped);
    return failed || !ran;
}
