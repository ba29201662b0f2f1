/* The files for other programs: completions, tried with the Tab key of real shells, and the unit.
 */
#include "support/recording.h"
#include "support/terminal.h"

static const char *shared(void)
{
    g_autofree char *path = g_canonicalize_filename("src/share", nullptr);
    return format("%s", path);
}

/* What is typed, and what the line must be after a Tab. */
static const char *const completions[][2] = {
    {"errbar wha", "errbar whatif"},
    {"errbar --alloc-i", "errbar --alloc-interval"},
    {"errbar diff --fail", "errbar diff --fail-above"},
    {"errbar plan --fail", "errbar plan --fail"},
    {"errbar top -qm wa", "errbar top -qm wall"},
    {"errbar --unwind=dw", "errbar --unwind=dwarf"},
    {"errbar -e page-f", "errbar -e page-faults"},
    {"errbar report -f tr", "errbar report -f tree"},
    {"errbar diff -f tr", "errbar diff -f tr"},
    {"errbar report -q sav", "errbar report -q saved\\ one.pb.gz"},
    {"errbar -o sav", "errbar -o saved\\ one.pb.gz"},
    {"errbar report --symbols s", "errbar report --symbols symbols/"},
    {"errbar --label a=b --push http://h:1 --kee", "errbar --label a=b --push http://h:1 --keep"},
    {"errbar -F 99 -- sha512s", "errbar -F 99 -- sha512sum"},
    {"errbar top -q sha512s", "errbar top -q sha512sum"},
    {"errbar -- unheard-of sav", "errbar -- unheard-of saved\\ one.pb.gz"},
    {"errbar unheard-of --alloc-i", "errbar unheard-of --alloc-i"},
};

TEST_LOOP(tab_completes_from_the_real_options, 2)
{
    need_program(_i ? "zsh" : "bash");
    run_ok("mkdir symbols; touch 'saved one.pb.gz' lines");
    /* Ctrl-T moves the line to a file. */
    write_file("rc", format("PS1=ready; HISTFILE=; . '%s/errbar.bash'\n"
                            "note() { echo \"$READLINE_LINE\" >>lines; READLINE_LINE=; }\n"
                            "bind -x '\"\\C-t\": note'\n",
                            shared()));
    write_file(".zshrc", format("fpath=('%s' $fpath); autoload compinit; compinit -uD; bindkey -e\n"
                                "note() { print -r -- $BUFFER >>lines; BUFFER= }\n"
                                "zle -N note; bindkey '^T' note; PS1=ready\n",
                                shared()));
    start_terminal(_i ? "ZDOTDIR=. zsh -d" : "bash --rcfile rc");
    g_autoptr(GString) keys = g_string_new(nullptr), expected = g_string_new(nullptr);
    for (size_t i = 0; i < G_N_ELEMENTS(completions); i++) {
        g_string_append_printf(keys, "'%s' Tab C-t ", completions[i][0]);
        g_string_append_printf(expected, "%s\n", completions[i][1]);
    }
    press(keys->str);
    press("'echo over$?' Enter");
    see("^over[0-9]");
    ck_assert_str_eq(run_ok("sed 's/[ =]$//' lines"), expected->str);
}

/* With a process of our own in place of the whole machine, and a folder of our own. */
TEST(the_units_command_records)
{
    need_sampling();
    run_ok("sed -n 's/%%%%/%%/g; s|/var/lib/errbar|.|; s/ -a / -p %d /; s/^ExecStart=//p' "
           "'%s/errbar.service' >command && ERRBAR_OPTIONS='-d 50ms' sh command",
           start("sleep 100"), shared());
    run_ok("errbar report 2[0-9]*-[0-9]*.pb.gz");
}
