/* What root writes goes through nothing that another user put in its way. */
#include "support/recording.h"

#define BUSY "bash -c 'for ((i = 0; i < 20000; i++)); do :; done'"
#define UNDER_SUDO "export SUDO_UID=1234 SUDO_GID=567;"

static const char *const callers[] = {"", UNDER_SUDO};

static void plant(const char *links)
{
    need_root();
    need_sampling();
    run_ok("set -e; mkdir -m 777 private; echo secret >private/file; %s; "
           "find . -type l -exec chown -h 65534 {} +",
           links);
}

static void assert_untouched(void)
{
    ck_assert_str_eq(run_ok("ls -A private; cat private/file"), "file\nsecret\n");
}

TEST_LOOP(a_recording_follows_no_link, G_N_ELEMENTS(callers))
{
    plant("ln -s private/file old.txt; ln -s private/new new.txt; ln -s private way;"
          "ln private/file hard.txt");
    const char *const refused[] = {"-o old.txt", "-o new.txt", "-o way/new.txt",
                                   "--every 1s -o old.txt", "--every 1s -o way/%S.txt"};
    for (size_t i = 0; i < G_N_ELEMENTS(refused); i++) {
        const struct ran ran = run("%s errbar %s -- true", callers[_i], refused[i]);
        ck_assert_int_eq(ran.status, 125);
        assert_contains(ran.err, "symbolic link");
    }
    run_ok("%s errbar -o hard.txt -- true", callers[_i]);
    assert_untouched();
}

TEST(a_link_planted_during_the_recording_is_not_followed)
{
    plant("mkdir out; ln -s private way; ln -s private/file link");
    assert_contains(run("errbar -o p.txt -- mv link p.txt").err, "symbolic link");
    assert_contains(run("errbar --every 1s -o out/p.txt -- sh -c 'rmdir out; mv way out'").err,
                    "symbolic link");
    assert_untouched();
}

TEST(a_series_steps_around_a_link_and_never_removes_its_target)
{
    plant("ln -s private/file p_001.txt");
    run_ok("errbar --every 1s --keep 1 -o p.txt -- sleep 1.3; test -L p_001.txt -a ! -e p.txt");
    assert_untouched();
}

static const char *const cache_links[] = {
    "ln -s private cache",
    "mkdir cache; ln -s ../private cache/errbar",
    "mkdir -p cache/errbar; ln -s ../../private/file cache/errbar/last.pb.gz",
};

TEST_LOOP(the_kept_recording_follows_no_link, G_N_ELEMENTS(cache_links))
{
    plant(cache_links[_i]);
    for (size_t i = 0; i < G_N_ELEMENTS(callers); i++) {
        const struct ran ran = run("%s errbar -o /dev/full -- " BUSY, callers[i]);
        assert_contains(ran.err, "the profile is not kept");
        assert_contains(ran.err, "symbolic link");
    }
    assert_untouched();
}

TEST(under_sudo_the_kept_recording_is_the_callers)
{
    plant("mkdir cache; chown 1234 cache");
    assert_contains(run(UNDER_SUDO "errbar -o /dev/full -- " BUSY).err, "the profile is kept");
    ck_assert_str_eq(run_ok("stat -c %%u:%%g cache/errbar{,/last.pb.gz}; stat -c %%a cache/errbar"),
                     "1234:567\n1234:567\n700\n");
}

TEST(a_strangers_fifo_is_neither_fed_nor_waited_on)
{
    plant("mkfifo p.txt; chown 65534 p.txt");
    const struct ran ran = run("errbar -o p.txt -- true");
    ck_assert_int_eq(ran.status, 125);
    assert_contains(ran.err, "another user's FIFO");
}
