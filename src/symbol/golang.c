/* The layout is pcHeader, functab and _func in Go's runtime/symtab.go and runtime2.go. */
#include "golang.h"

static const uint32_t magic_1_18 = 0xfffffff0, magic_1_20 = 0xfffffff1;

enum header_word { COUNT, FILES, TEXT, NAMES, UNITS, FILE_NAMES, PC_DATA, FUNCTIONS, WORDS };

/* Since Go 1.26 only the moduledata has it. With cgo, C's start-up code comes first in .text. */
static uint64_t text_start(Elf *elf, uint32_t pointer_size)
{
    enum { WORDS_BEFORE_TEXT = 22 };
    struct section section = section_named(elf, ".go.module");
    struct cursor module = section_bytes(&section);
    cursor_take(&module, (uint64_t)WORDS_BEFORE_TEXT * pointer_size);
    const uint64_t text = pointer_size == 4 ? cursor_u32(&module) : cursor_u64(&module);
    return text ? text : section_named(elf, ".text").header.sh_addr;
}

struct go_table go_table_of(Elf *elf)
{
    struct section section = section_named(elf, ".gopclntab");
    if (!section.handle)
        section = section_named(elf, ".data.rel.ro.gopclntab");
    const struct cursor whole = section_bytes(&section);
    struct cursor header = whole;
    const uint32_t magic = cursor_u32(&header), pointer_size = cursor_u32(&header) >> 24;
    uint64_t words[WORDS];
    for (int i = 0; i < WORDS; i++)
        words[i] = pointer_size == 4 ? cursor_u32(&header) : cursor_u64(&header);
    if (header.overrun || (magic != magic_1_18 && magic != magic_1_20))
        return (struct go_table){};
    return (struct go_table){
        .names = bytes_from(whole, words[NAMES]),
        .functions = bytes_from(whole, words[FUNCTIONS]),
        .text = words[TEXT] ? words[TEXT] : text_start(elf, pointer_size),
        .count = (uint32_t)words[COUNT],
    };
}

const char *go_function_name(const struct go_table *table, uint64_t address)
{
    /* Rows are {entry, offset of the details}, and a last entry ends the last function. */
    const uint64_t offset = address - table->text;
    uint64_t low = 0, high = table->count;
    if (!high || offset < u32_at(table->functions, 0) ||
        offset >= u32_at(table->functions, 8 * high))
        return nullptr;
    while (high - low > 1) {
        const uint64_t middle = (low + high) / 2;
        if (u32_at(table->functions, 8 * middle) <= offset)
            low = middle;
        else
            high = middle;
    }
    const uint64_t details = u32_at(table->functions, 8 * low + 4);
    const char *name = string_at(table->names, u32_at(table->functions, details + 4));
    return name && *name ? name : nullptr;
}
