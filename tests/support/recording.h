/* The programs and steps that the live tests of recording share. */
#pragma once

#include "test.h"

/* Runs a test once as whoever runs the tests, and once as an ordinary user. */
#define TEST_AS_EACH_USER(name)                                                                    \
    static void name##_steps(void);                                                                \
    TEST_LOOP(name, 2)                                                                             \
    {                                                                                              \
        need_sampling();                                                                           \
        if (_i)                                                                                    \
            become_ordinary_user();                                                                \
        name##_steps();                                                                            \
    }                                                                                              \
    static void name##_steps(void)

/* Under scripts/vm-test, whose CPUs take turns on one clock: each seems to stall while another
 * runs. */
bool is_emulated(void);
/* For what would touch other people's processes or the machine's settings. */
void need_throwaway_machine(void);
void need_namespaces(void);

/* Runs a command with a sysctl changed meanwhile, on a throwaway machine. */
struct ran run_with_setting(const char *name, int value, const char *command);
/* Before a command whose samples must all fall into one ring. */
#define ON_ONE_CPU "taskset -c $(cut -d\\  -f39 /proc/$$/stat)"
#define AS_NOBODY "setpriv --reuid 65534 --regid 65534 --clear-groups"

const char *work_program(void);
/* plugin.c with its function called `name`. */
const char *plugin_built(const char *name, const char *flags);
#define AS_LIBRARY "-shared -fPIC"

/* Starts a scene of work.c, and returns once it waits for the word to go. */
pid_t start_scene(const char *command);
/* A shell condition on the errbar whose id is $p. Linux 5.10 has no wchan on x86-64, where poll and
 * ppoll have these numbers. */
#define IS_RECORDING                                                                               \
    "grep -qsx errbar-drain /proc/$p/task/*/comm && "                                              \
    "grep -qsE 'poll|^(7|271) ' /proc/$p/wchan /proc/$p/syscall"
/* Starts `errbar ARGUMENTS` with its output in the files "out" and "err", and returns once it is
 * recording. */
pid_t start_recording(const char *arguments);
/* Attaches to a started scene, lets it go to its end, and returns the folded stacks. */
char *record_scene(pid_t scene, const char *options);

/* Fails unless a share of the samples lies within four standard errors, plus a point, of `truth`.
 */
void assert_share(const char *folded, const char *part, const char *whole, double truth);
#define assert_samples(folded, pattern, least)                                                     \
    do {                                                                                           \
        const char *once = (folded);                                                               \
        ck_assert_msg(folded_count(once, pattern) >= (least),                                      \
                      "under %d samples of %s in:\n%.6000s", least, pattern, once);                \
    } while (0)
