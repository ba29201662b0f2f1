/* The kernel formats each line of kallsyms as it is read, at some cost, so reading stops as soon as
 * it passes the address. The kernel's own symbols come first, in order; modules follow in none. */
#include "kernel.h"

#include "kernel_query.h"
#include "ranges.h"

#include <errbar/symbol.h>

#include <stdio.h>

enum { HIDDEN_AFTER = 4096 }; /* lines; per-CPU offsets, which start at 0, may come first */

struct kernel_names {
    struct notes *notes;
    struct kernel_query query; /* where it is open, the list is not used */
    FILE *file;                /* nullptr once there is no more to read */
    struct ranges symbols;     /* values are offsets in `text`, where 0 is no name */
    GString *text;
    GStringChunk *results;
};

static void note_hidden(const struct kernel_names *names)
{
    notes_add(names->notes, NOTE_INFO,
              "kernel functions are shown as [kernel] because /proc/kallsyms hides its addresses; "
              "run as root, with the sysctl kernel.kptr_restrict below 2");
}

struct kernel_names *kernel_names_create(const char *path, struct notes *notes)
{
    struct kernel_names *names = g_new0(struct kernel_names, 1);
    names->notes = notes;
    names->text = g_string_new_len("", 1);
    names->results = g_string_chunk_new(4096);
    names->query = (struct kernel_query){-1, -1};
    if (!path && kernel_query_open(&names->query))
        return names;
    names->file = fopen(path ? path : "/proc/kallsyms", "re");
    if (!names->file)
        note_hidden(names);
    return names;
}

void kernel_names_destroy(struct kernel_names *names)
{
    g_clear_pointer(&names->file, fclose);
    kernel_query_close(&names->query);
    ranges_deinit(&names->symbols);
    g_string_free(names->text, true);
    g_string_chunk_free(names->results);
    g_free(names);
}

/* Parses "ADDRESS TYPE NAME\t[MODULE]". Returns the address. */
static uint64_t add_line(struct kernel_names *names, const char *line)
{
    char *rest;
    const uint64_t address = g_ascii_strtoull(line, &rest, 16);
    if (!address || strnlen(rest, 4) < 4)
        return 0;
    const char *name = rest + 3;
    if (g_str_has_prefix(name, "__pfx_")) /* the padding before a function */
        return address;
    const bool is_code = strchr("tTwW", rest[1]) && !g_str_has_prefix(name, "_etext") &&
                         !g_str_has_prefix(name, "_einittext");
    ranges_add(&names->symbols, address, 1, is_code ? (uint32_t)names->text->len : 0);
    if (is_code)
        g_string_append_c(g_string_append_len(names->text, name, (gssize)strcspn(name, "\t\n")), 0);
    return address;
}

static void read_past(struct kernel_names *names, uint64_t address)
{
    g_autofree char *line = nullptr;
    size_t capacity = 0;
    /* A quarter more than last time at least, so that sorting again stays linear in all. */
    const uint32_t at_least = names->symbols.count + names->symbols.count / 4;
    bool passed = false, must_finish = false;
    for (uint32_t lines = 0; must_finish || !passed || names->symbols.count < at_least; lines++) {
        if (getline(&line, &capacity, names->file) < 0 ||
            (lines > HIDDEN_AFTER && !names->symbols.count)) {
            g_clear_pointer(&names->file, fclose);
            break;
        }
        const uint64_t start = add_line(names, line);
        passed |= start > address;
        /* On some CPUs modules lie below the kernel. */
        must_finish |= strchr(line, '\t') || (names->symbols.count == 1 && start > address);
    }
    ranges_sort(&names->symbols);
    if (!names->symbols.count)
        note_hidden(names);
}

static const char *listed_name(struct kernel_names *names, uint64_t address)
{
    enum { LARGEST_FUNCTION = 1 << 20 };
    const struct ranges *symbols = &names->symbols;
    const struct range *symbol = ranges_before(symbols, address);
    if (names->file && (!symbol || symbol == &symbols->rows[symbols->count - 1])) {
        read_past(names, address);
        symbol = ranges_before(symbols, address);
    }
    if (!symbol || address - symbol->start > LARGEST_FUNCTION)
        return nullptr;
    /* Of aliases, the kernel lists its favourite first. */
    while (symbol > symbols->rows && symbol[-1].start == symbol->start && symbol[-1].value)
        symbol--;
    return symbol->value ? names->text->str + symbol->value : nullptr;
}

const char *kernel_name(struct kernel_names *names, uint64_t address)
{
    char answer[KERNEL_NAME_SIZE];
    const char *name = nullptr;
    if (names->query.program < 0)
        name = listed_name(names, address);
    else if (kernel_query_name(&names->query, address, answer))
        name = answer;
    return name ? g_string_chunk_insert_const(names->results, name) : nullptr;
}

const char *kernel_names_source(void)
{
    struct kernel_names *names = kernel_names_create(nullptr, nullptr);
    const char *source = names->query.program >= 0 ? "from the kernel, through BPF" : nullptr;
    char line[KERNEL_NAME_SIZE];
    for (int i = 0; names->file && !source && i < HIDDEN_AFTER; i++)
        if (fgets(line, sizeof line, names->file) && add_line(names, line))
            source = "from /proc/kallsyms";
    kernel_names_destroy(names);
    return source;
}
