/* What every test file uses. Tests run from the top of the checkout, each in its own process. */
#pragma once

#include <check.h>
#include <glib.h>
#include <json.h>
#include <sys/types.h>

#undef fail /* Check's old macro hides the function of base.h */

/* Defines a test and registers it in a suite named after its file: "unit/profile".
 * TEST_LOOP runs `count` times, with the number in _i. */
#define TEST_LOOP(name, count)                                                                     \
    static void name##_body(int _i);                                                               \
    START_TEST(name)                                                                               \
    {                                                                                              \
        name##_body(_i);                                                                           \
    }                                                                                              \
    END_TEST                                                                                       \
    __attribute__((constructor)) static void name##_register(void)                                 \
    {                                                                                              \
        test_register(__FILE__, name, (int)(count));                                               \
    }                                                                                              \
    static void name##_body([[maybe_unused]] int _i)
#define TEST(name) TEST_LOOP(name, 1)
void test_register(const char *file, const TTest *test, int count);

/* Ends the test, printing why it cannot run here. */
[[noreturn]] void skip(const char *format, ...) G_GNUC_PRINTF(1, 2);
void need_program(const char *name);
void need_root(void);
/* Skips unless this user may sample their own processes. */
void need_sampling(void);

/* A folder that any user may write, made for this test and removed after it. */
const char *scratch(void);

/* Everything that these functions return lasts until the test ends. */
char *format(const char *format, ...) G_GNUC_PRINTF(1, 2);
char *read_file(const char *path);
/* Writes a file in the scratch folder and returns its path. */
char *write_file(const char *name, const char *text);

struct ran {
    int status; /* 128+N after signal N */
    char *out, *err;
};

/* Runs a bash command line in the scratch folder, with pipefail. `errbar` is on the PATH and
 * $FIXTURES is tests/fixtures. */
struct ran run(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* The same, failing the test unless the status is 0. Returns stdout. */
char *run_ok(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* From here on, commands run as an ordinary user even if the tests run as root. */
void become_ordinary_user(void);
/* Starts a command in the background, as `exec COMMAND`. It is killed when the test ends. */
pid_t start(const char *command, ...) G_GNUC_PRINTF(1, 2);
/* Waits for a started command and returns its status. */
int finish(pid_t pid);
/* Waits until a shell condition holds, and fails the test after ten seconds. */
void wait_until(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* The distribution's gcc, which gcc-multilib equips. Another on the PATH may have no 32-bit libgcc.
 */
#define GCC_32 "x86_64-linux-gnu-gcc -m32"

/* Builds a fixture, once for all tests, and returns its path, which any user can run.
 * `command` runs in tests/fixtures and writes $OUT: fixture("chain", "gcc -O2 chain.c -o $OUT"). */
char *fixture(const char *name, const char *command, ...) G_GNUC_PRINTF(2, 3);

/* The sum of the counts of the folded lines whose stack matches a regular expression. */
long folded_count(const char *folded, const char *pattern);
/* That count as a share of the samples that were observed, [unsampled] left out. */
double folded_share(const char *folded, const char *pattern);

json_object *json_parse(const char *text);
/* The number at a JSON pointer such as "/functions/0/self/share". */
double json_number(json_object *root, const char *pointer);

#define assert_text(text, holds, complaint, part)                                                  \
    do {                                                                                           \
        const char *const asserted = (text);                                                       \
        ck_assert_msg(holds(asserted, part), complaint " '%s' in:\n%.3000s", part, asserted);      \
    } while (0)
#define assert_contains(text, part) assert_text(text, strstr, "no", part)
#define assert_lacks(text, part) assert_text(text, !strstr, "unwanted", part)
