/* What a library may open once the target has swapped its file. */
#include "support/test.h"

#include "symbol/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/syscall.h>
#include <unistd.h>

struct attempt {
    const char *path;
    int error;
};

static void try_to_open(void *pointer)
{
    struct attempt *attempt = pointer;
    attempt->error = open(attempt->path, O_RDONLY) < 0 ? errno : 0;
}

TEST(a_path_that_was_led_to_a_device_does_not_open)
{
    if (syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION) < 1)
        skip("this kernel has no Landlock");
    struct attempt attempt = {write_file("part.dwo", ""), -1};
    const int checked = open(attempt.path, O_PATH);
    ck_assert(call_confined(checked, try_to_open, &attempt));
    ck_assert_int_eq(attempt.error, 0);

    run_ok("ln -sf /dev/null part.dwo");
    ck_assert(call_confined(checked, try_to_open, &attempt));
    ck_assert_int_eq(attempt.error, EACCES);

    try_to_open(&attempt);
    ck_assert_int_eq(attempt.error, 0);
}
