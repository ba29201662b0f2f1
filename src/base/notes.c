#include <errbar/base.h>

#include <stdarg.h>

enum { MOST_REMEMBERED = 4096 };

struct note {
    enum note_level level;
    const char *text;
};

struct notes {
    GMutex lock;
    GHashTable *seen; /* owns the texts */
    GArray *unread;
};

static GHashTable *create_text_set(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
}

struct notes *notes_create(void)
{
    struct notes *notes = g_new0(struct notes, 1);
    g_mutex_init(&notes->lock);
    notes->seen = create_text_set();
    notes->unread = g_array_new(false, false, sizeof(struct note));
    return notes;
}

void notes_destroy(struct notes *notes)
{
    g_array_unref(notes->unread);
    g_hash_table_unref(notes->seen);
    g_mutex_clear(&notes->lock);
    g_free(notes);
}

void notes_add(struct notes *notes, enum note_level level, const char *format, ...)
{
    if (!notes)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    g_mutex_lock(&notes->lock);
    if (!g_hash_table_contains(notes->seen, text)) {
        const struct note note = {level, text};
        g_array_append_val(notes->unread, note);
        g_hash_table_add(notes->seen, g_steal_pointer(&text));
    }
    g_mutex_unlock(&notes->lock);
}

void notes_flush(struct notes *notes, note_reader *reader)
{
    size_t count = 0;
    /* The reader may block on a full pipe, so it runs outside the lock. */
    g_mutex_lock(&notes->lock);
    g_autofree struct note *unread = g_array_steal(notes->unread, &count);
    /* A recording that never ends must not remember every text. */
    g_autoptr(GHashTable) forgotten = nullptr;
    if (g_hash_table_size(notes->seen) > MOST_REMEMBERED) {
        forgotten = notes->seen;
        notes->seen = create_text_set();
    }
    g_mutex_unlock(&notes->lock);
    for (size_t i = 0; i < count; i++)
        reader(unread[i].level, unread[i].text);
}
