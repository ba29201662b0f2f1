#include "die_names.h"

#include "demangle.h"
#include "die_walk.h"

#include <dwarf.h>

/* Bounds for damaged files, whose references may form a loop. */
enum { MOST_REFERENCES = 16, MOST_SCOPES = 64 };

struct die_names {
    GHashTable *children;  /* an entry's address to a GPtrArray of its children's */
    GHashTable *qualified; /* a declaration's address to its name */
    GHashTable *readable;  /* a mangled symbol's address to whether it demangles */
    GStringChunk *text;
};

struct die_names *die_names_create(void)
{
    struct die_names *names = g_new(struct die_names, 1);
    names->children =
        g_hash_table_new_full(nullptr, nullptr, nullptr, (GDestroyNotify)g_ptr_array_unref);
    names->qualified = g_hash_table_new(nullptr, nullptr);
    names->readable = g_hash_table_new(nullptr, nullptr);
    names->text = g_string_chunk_new(4096);
    return names;
}

void die_names_destroy(struct die_names *names)
{
    g_hash_table_unref(names->children);
    g_hash_table_unref(names->qualified);
    g_hash_table_unref(names->readable);
    g_string_chunk_free(names->text);
    g_free(names);
}

static const char *string_of(Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Attribute value;
    const char *text = dwarf_formstring(dwarf_attr_integrate(die, attribute, &value));
    return text && *text ? text : nullptr;
}

/* In C a linkage name is an internal alias, such as __GI___libc_free, so only mangled ones count.
 */
static const char *mangled_name(Dwarf_Die *die)
{
    const char *name = string_of(die, DW_AT_linkage_name);
    if (!name)
        name = string_of(die, DW_AT_MIPS_linkage_name);
    return name && is_mangled(name) ? name : nullptr;
}

/* The entry that stands inside the namespace or class. */
static Dwarf_Die declaration_of(Dwarf_Die die)
{
    Dwarf_Attribute link;
    Dwarf_Die next;
    for (int i = 0; i < MOST_REFERENCES; i++, die = next)
        if (!(dwarf_attr(&die, DW_AT_abstract_origin, &link) ||
              dwarf_attr(&die, DW_AT_specification, &link)) ||
            !dwarf_formref_die(&link, &next))
            break;
    return die;
}

static bool collect_child(Dwarf_Die *die, void *children)
{
    g_ptr_array_add(children, die->addr);
    return false;
}

/* The address of the child that is or holds the entry at `target`, or nullptr. */
static void *child_toward(struct die_names *names, Dwarf_Die *parent, const void *target)
{
    GPtrArray *children = g_hash_table_lookup(names->children, parent->addr);
    if (!children) {
        children = g_ptr_array_new();
        die_walk(parent, collect_child, children);
        g_hash_table_insert(names->children, parent->addr, children);
    }
    guint low = 0, high = children->len;
    while (low < high) {
        const guint middle = low + (high - low) / 2;
        if ((const void *)children->pdata[middle] <= target)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? children->pdata[low - 1] : nullptr;
}

/* DWARF has no links upward, so this goes down from the unit. False for an entry at the top. */
static bool step_to_parent(struct die_names *names, Dwarf_Die *die)
{
    Dwarf_Die parent;
    if (!dwarf_diecu(die, &parent, nullptr, nullptr))
        return false;
    for (int depth = 0; depth < MOST_SCOPES; depth++) {
        void *child = child_toward(names, &parent, die->addr);
        if (child == die->addr) {
            *die = parent;
            return depth > 0;
        }
        if (!child || !dwarf_die_addr_die(dwarf_cu_getdwarf(die->cu), child, &parent))
            break;
    }
    return false;
}

static void prepend_scope(GString *name, Dwarf_Die *scope, bool holds_call_operator)
{
    const int tag = dwarf_tag(scope);
    if (tag == DW_TAG_lexical_block)
        return;
    const char *own = string_of(scope, DW_AT_name);
    g_autofree char *made = nullptr;
    if (!own && tag == DW_TAG_namespace)
        own = "(anonymous namespace)";
    else if (!own && holds_call_operator)
        own = made = g_strdup_printf("{lambda:%" G_GUINT64_FORMAT ":%" G_GUINT64_FORMAT "}",
                                     die_number(scope, DW_AT_decl_line),
                                     die_number(scope, DW_AT_decl_column));
    g_string_prepend(name, "::");
    g_string_prepend(name, own ? own : "{unnamed type}");
}

static const char *qualified_name(struct die_names *names, Dwarf_Die die, const char *own)
{
    void *const key = die.addr;
    char *known = g_hash_table_lookup(names->qualified, key);
    if (known)
        return known;
    g_autoptr(GString) name = g_string_new(own);
    for (int i = 0; i < MOST_SCOPES && step_to_parent(names, &die); i++) {
        die = declaration_of(die);
        prepend_scope(name, &die, i == 0 && g_str_has_prefix(own, "operator()"));
    }
    known = g_string_chunk_insert(names->text, name->str);
    g_hash_table_insert(names->qualified, key, known);
    return known;
}

static bool has_scopes(Dwarf_Die *die)
{
    Dwarf_Die unit;
    const int language = dwarf_diecu(die, &unit, nullptr, nullptr) ? dwarf_srclang(&unit) : -1;
    return language != DW_LANG_C89 && language != DW_LANG_C && language != DW_LANG_C99 &&
           language != DW_LANG_C11 && language != DW_LANG_Go;
}

/* Compilers mangle more than libiberty reads, such as some of C++20's constraints. */
static bool is_readable(struct die_names *names, const char *symbol)
{
    if (!symbol || !is_mangled(symbol))
        return symbol != nullptr;
    void *readable = nullptr;
    if (!g_hash_table_lookup_extended(names->readable, symbol, nullptr, &readable)) {
        g_autoptr(GString) trial = g_string_new(nullptr);
        readable = GINT_TO_POINTER(demangle(trial, symbol, false));
        g_hash_table_insert(names->readable, (void *)symbol, readable);
    }
    return readable != nullptr;
}

void die_name(struct die_names *names, Dwarf_Die *function, struct source_frame *frame)
{
    if (is_readable(names, frame->name))
        return;
    const bool scoped = has_scopes(function);
    /* gcc gives no linkage name to lambdas, or to functions that are private to a file. */
    const char *symbol = scoped ? mangled_name(function) : nullptr;
    const char *own = is_readable(names, symbol) ? nullptr : string_of(function, DW_AT_name);
    if (own) {
        frame->name = scoped ? qualified_name(names, declaration_of(*function), own) : own;
        frame->form = NAME_PLAIN;
    } else if (symbol) {
        frame->name = symbol;
        frame->form = NAME_SYMBOL;
    }
}
