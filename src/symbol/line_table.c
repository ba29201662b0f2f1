#include "line_table.h"

struct line_table {
    Dwarf_Die unit;
};

struct line_table *line_table_create(const struct line_sections *sections G_GNUC_UNUSED,
                                     Dwarf_Die *unit)
{
    return g_memdup2(&(struct line_table){*unit}, sizeof(struct line_table));
}

void line_table_destroy(struct line_table *table)
{
    g_free(table);
}

const char *line_table_file(struct line_table *table, uint64_t number)
{
    Dwarf_Files *files;
    return dwarf_getsrcfiles(&table->unit, &files, NULL) ? NULL
                                                         : dwarf_filesrc(files, number, NULL, NULL);
}

void line_table_find(struct line_table *table, uint64_t address, struct source_frame *frame)
{
    Dwarf_Line *row = dwarf_getsrc_die(&table->unit, address);
    int line;
    if (dwarf_lineno(row, &line) == 0) {
        frame->file = dwarf_linesrc(row, NULL, NULL);
        frame->line = (uint32_t)line;
    }
}
