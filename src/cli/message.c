#include "cli.h"
#include "progress.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>

static void say(const char *prefix, const char *text)
{
    progress_clear();
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (size_t i = 0; lines[i]; i++) {
        g_autofree char *line = text_clean(lines[i]);
        fprintf(stderr, "%s%s\n", i ? "  " : prefix, line);
    }
}

void say_note(enum note_level level, const char *text)
{
    say(level == NOTE_WARNING ? "errbar: warning: " : "errbar: ", text);
}

void say_warning(enum note_level level, const char *text)
{
    if (level == NOTE_WARNING)
        say_note(level, text);
}

int say_failure(const GError *error)
{
    say("errbar: ", error->message);
    return EXIT_OWN_FAILURE;
}

int say_failure_as_filter(const GError *error)
{
    return error->code == EPIPE ? 128 + SIGPIPE : say_failure(error);
}
