#include "support/test.h"

#include <errbar/base.h>

static int heard;

static void count_ours(enum note_level, const char *text)
{
    heard += g_str_equal(text, "ours");
}

TEST(a_text_is_heard_once_until_thousands_of_others_have_come)
{
    struct notes *notes = notes_create();
    for (int i = 0; i < 5000; i++) {
        notes_add(notes, NOTE_INFO, "ours");
        notes_add(notes, NOTE_INFO, "%d", i);
        notes_flush(notes, count_ours);
        if (i == 1000)
            ck_assert_int_eq(heard, 1);
    }
    ck_assert_int_eq(heard, 2);
    notes_destroy(notes);
}
