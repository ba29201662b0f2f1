#include "unit_map.h"

void add_die_ranges(struct ranges *ranges, Dwarf_Die *die, uint64_t code_start, uint32_t value)
{
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
        if (start >= code_start && end > start)
            ranges_add(ranges, start, end - start, value);
}

static uint64_t read_word(struct cursor *bytes, bool is_wide)
{
    return is_wide ? cursor_u64(bytes) : cursor_u32(bytes);
}

/* dwarf_getaranges would set up every unit in the file, at a kilobyte each. */
static void read_arange_set(struct unit_map *map, struct cursor *aranges)
{
    const uint8_t *start = aranges->next;
    const uint32_t short_size = cursor_u32(aranges);
    const bool is_64_bit = short_size == UINT32_MAX;
    const uint64_t size = is_64_bit ? cursor_u64(aranges) : short_size;
    const void *body = cursor_take(aranges, size);
    if (!body)
        return;
    struct cursor set = cursor_over(body, size);
    const unsigned version = cursor_u16(&set);
    const Dwarf_Off unit = read_word(&set, is_64_bit);
    const bool is_wide = cursor_u8(&set) == 8;
    if (cursor_u8(&set) != 0 || version != 2)
        return;
    cursor_take(&set, -(size_t)(set.next - start) % (is_wide ? 16 : 8));
    while (cursor_left(&set)) {
        const uint64_t address = read_word(&set, is_wide), length = read_word(&set, is_wide);
        if (address >= map->code_start && length)
            ranges_add(&map->ranges, address, length, map->offsets.count);
    }
    TABLE_APPEND(map->offsets, unit);
}

void unit_map_init(struct unit_map *map, Dwarf *dwarf, struct cursor aranges, uint64_t code_start)
{
    *map = (struct unit_map){.dwarf = dwarf, .code_start = code_start};
    while (cursor_left(&aranges))
        read_arange_set(map, &aranges);
    ranges_sort(&map->ranges);
}

void unit_map_deinit(struct unit_map *map)
{
    ranges_deinit(&map->ranges);
    g_free(map->offsets.rows);
}

bool unit_map_entry(const struct unit_map *map, Dwarf_Off offset, Dwarf_Die *entry)
{
    Dwarf_Off next;
    size_t header_size;
    return dwarf_nextcu(map->dwarf, offset, &next, &header_size, nullptr, nullptr, nullptr) == 0 &&
           dwarf_offdie(map->dwarf, offset + header_size, entry);
}

/* clang leaves its units out of .debug_aranges. */
static void add_unlisted_units(struct unit_map *map)
{
    g_autoptr(GHashTable) listed = g_hash_table_new(nullptr, nullptr);
    for (uint32_t i = 0; i < map->offsets.count; i++)
        g_hash_table_add(listed, GSIZE_TO_POINTER(map->offsets.rows[i]));
    for (Dwarf_Off at = 0, next;
         !dwarf_nextcu(map->dwarf, at, &next, nullptr, nullptr, nullptr, nullptr); at = next) {
        Dwarf_Die entry;
        if (g_hash_table_contains(listed, GSIZE_TO_POINTER(at)) || !unit_map_entry(map, at, &entry))
            continue;
        add_die_ranges(&map->ranges, &entry, map->code_start, map->offsets.count);
        TABLE_APPEND(map->offsets, at);
    }
    ranges_sort(&map->ranges);
    map->complete = true;
}

bool unit_map_find(struct unit_map *map, uint64_t address, Dwarf_Off *offset)
{
    const struct range *range = ranges_find(&map->ranges, address);
    if (!range && !map->complete) {
        add_unlisted_units(map);
        range = ranges_find(&map->ranges, address);
    }
    if (range)
        *offset = map->offsets.rows[range->value];
    return range;
}
