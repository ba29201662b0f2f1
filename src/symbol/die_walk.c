#include "die_walk.h"

void die_walk(Dwarf_Die *root, die_visitor *visit, void *context)
{
    Dwarf_Die die, next;
    if (dwarf_child(root, &die) != 0)
        return;
    for (size_t depth = 1;; die = next) {
        if (visit(&die, context) && dwarf_child(&die, &next) == 0) {
            depth++;
            continue;
        }
        const int result = dwarf_siblingof(&die, &next);
        if (result == 0)
            continue;
        if (result < 0 || !next.addr)
            return;
        /* libdw has found the zero that ends this list, and each further zero ends a parent's.
         * Going on from there spares asking for the parent's sibling, which reads it all again. */
        uint8_t *at = next.addr;
        do {
            if (--depth == 0 || !dwarf_die_addr_die(dwarf_cu_getdwarf(die.cu), ++at, &next) ||
                next.cu != die.cu)
                return;
        } while (*at == 0);
    }
}

uint64_t die_number(Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Attribute value;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr(die, attribute, &value), &number) == 0 ? number : 0;
}
