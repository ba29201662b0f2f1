/* One function's CFI, with its code and a stack, through the whole unwinder. The input is a byte
 * that picks the machine and the method, the sizes of the CFI and of the code, and those three. */
#include "fuzz.h"

#include <errbar/unwind.h>

#include <dwarf.h>

enum { STACK_ADDRESS = 0x10000, PART_SIZE = 256 };

struct image {
    Elf64_Ehdr file;
    Elf64_Phdr load;
    Elf64_Shdr sections[3];
    char names[16];
    struct frames {
        uint32_t cie_size, cie_id;
        uint8_t version, augmentation, code_factor, data_factor, return_column, cie_program[7];
        uint32_t fde_size, cie_distance;
        uint64_t start, size;
        uint8_t program[PART_SIZE];
    } __attribute__((packed)) frames;
    uint8_t code[PART_SIZE];
};

static void write_frames(struct frames *frames, const struct arch *arch)
{
    const uint8_t column = arch->link ?: arch->register_count;
    *frames = (struct frames){
        .cie_size = offsetof(struct frames, fde_size) - 4,
        .version = 1,
        .code_factor = 1,
        .data_factor = 0x78, /* -8 */
        .return_column = column,
        .cie_program = {DW_CFA_def_cfa, arch->sp, 8, (uint8_t)(DW_CFA_offset | column), 1},
        .fde_size = sizeof *frames - offsetof(struct frames, cie_distance),
        .cie_distance = offsetof(struct frames, cie_distance),
        .start = offsetof(struct image, code),
        .size = PART_SIZE / 2, /* the other half has no CFI */
    };
}

static void write_image(struct image *image, const struct arch *arch)
{
    *image = (struct image){
        .file = {{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                 ET_DYN,
                 arch->elf_machine,
                 EV_CURRENT,
                 .e_phoff = offsetof(struct image, load),
                 .e_shoff = offsetof(struct image, sections),
                 .e_phentsize = sizeof(Elf64_Phdr),
                 .e_phnum = 1,
                 .e_shentsize = sizeof(Elf64_Shdr),
                 .e_shnum = 3,
                 .e_shstrndx = 1},
        .load = {PT_LOAD, PF_R | PF_X, .p_filesz = sizeof *image},
        .sections[1] = {0, SHT_STRTAB, .sh_offset = offsetof(struct image, names),
                        .sh_size = sizeof image->names},
        .sections[2] = {1, SHT_PROGBITS, .sh_offset = offsetof(struct image, frames),
                        .sh_size = sizeof image->frames},
        .names = "\0.eh_frame",
    };
    write_frames(&image->frames, arch);
}

static void take_part(struct cursor *input, size_t size, uint8_t *to)
{
    size = MIN(size, cursor_left(input));
    if (size)
        memcpy(to, cursor_take(input, size), size);
}

static const struct code_region *find_region(void *space, uint64_t address)
{
    const struct code_region *region = space;
    return address >= region->start && address < region->end ? region : nullptr;
}

static void walk_from_several_places(const struct arch *arch, enum unwind_method method,
                                     struct code_region *region, struct cursor stack)
{
    struct unwinder *unwinder = unwinder_create(method);
    for (uint64_t pc = region->start; pc < region->end; pc += PART_SIZE / 4) {
        struct registers registers = {.pc = pc};
        for (unsigned number = 0; number < arch->register_count; number++)
            registers_set(&registers, number,
                          STACK_ADDRESS + (number == arch->sp ? 0 : 8 * number));
        const struct unwind_input input = {arch,
                                           &registers,
                                           stack.next,
                                           cursor_left(&stack),
                                           .lookup = find_region,
                                           .space = region,
                                           .may_block = true};
        const struct unwind_result result = unwinder_walk(unwinder, &input);
        g_assert(result.count && result.frames[0].address == pc);
        g_assert(result.end != UNWIND_WOULD_BLOCK);
    }
    unwinder_destroy(unwinder);
}

int fuzz_cfi(const uint8_t *bytes, size_t size)
{
    static const struct arch *const arches[] = {&arch_x86_64, &arch_arm64, &arch_i386};
    struct cursor input = cursor_over(bytes, size);
    const unsigned choice = cursor_u8(&input);
    const size_t program_size = cursor_u8(&input), code_size = cursor_u8(&input);
    const struct arch *arch = arches[choice % 3];
    g_autofree struct image *image = g_new(struct image, 1);
    write_image(image, arch);
    take_part(&input, program_size, image->frames.program);
    take_part(&input, code_size, image->code);

    elf_version(EV_CURRENT);
    Elf *elf = elf_memory((char *)image, sizeof *image);
    struct code_region region = {offsetof(struct image, code), sizeof *image,
                                 .table = unwind_table_create(elf)};
    walk_from_several_places(arch, choice / 3 % UNWIND_LIBUNWIND, &region, input);
    unwind_table_destroy(region.table);
    elf_end(elf);
    return 0;
}
