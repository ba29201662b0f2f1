#include "demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>

enum {
    LONGEST_SYMBOL = 8192,     /* the demangler's stack grows with its input */
    LONGEST_EXPANSION = 32768, /* back references can double the text with each few bytes */
    LONGEST_NAME = 1024,
    KEPT_HEAD = 700,
    KEPT_TAIL = 250,
};

constexpr int MOST_CUTS = 16;
constexpr int NAME_ONLY = DMGL_ANSI | DMGL_NO_RECURSE_LIMIT;

/* Each begins the suffix of a copy or a piece of a function, which is still that function. */
static const char *const clone_words[] = {"cold",   "constprop",  "isra",   "llvm",
                                          "part",   "localalias", "__uniq", "lto_priv",
                                          "__part", "specialized"};

static bool is_clone_suffix(const char *suffix)
{
    const size_t length = strcspn(suffix, ".@");
    for (size_t i = 0; i < G_N_ELEMENTS(clone_words); i++)
        if (strlen(clone_words[i]) == length && memcmp(suffix, clone_words[i], length) == 0)
            return true;
    return false;
}

static size_t length_without_suffix(const char *symbol)
{
    size_t length = 1;
    while (length += strcspn(symbol + length, ".@"),
           symbol[length] == '.' && !is_clone_suffix(symbol + length + 1))
        length++;
    return length;
}

struct expansion {
    GString *text;
    jmp_buf too_long;
};

static void append_piece(const char *piece, size_t length, void *opaque)
{
    struct expansion *expansion = opaque;
    g_string_append_len(expansion->text, piece, (gssize)length);
    /* These demanglers keep their state on the stack, and have no other way to be stopped. */
    if (expansion->text->len > LONGEST_EXPANSION)
        longjmp(expansion->too_long, 1);
}

static bool expand(GString *name, const char *symbol, int cxx_options)
{
    struct expansion expansion;
    expansion.text = g_string_truncate(name, 0);
    if (setjmp(expansion.too_long)) {
        g_string_truncate(name, LONGEST_NAME + 1);
        return true;
    }
    /* A legacy Rust name is also a valid C++ one, told apart by its closing "17h<16 digits>E". */
    if ((symbol[1] == 'R' || strstr(symbol, "17h")) &&
        rust_demangle_callback(symbol, 0, append_piece, &expansion))
        return true;
    g_string_truncate(name, 0);
    return cplus_demangle_v3_callback(symbol, cxx_options, append_piece, &expansion);
}

static void append_hash(GString *name, const char *identity)
{
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_MD5, identity, -1);
    g_string_append_printf(name, "#%.12s", hash);
}

/* Among a function's template arguments, libiberty reads few requires-clauses (Q), which come last,
 * and few declarations of parameters (Tk, Tn, Tp, Tt, Ty). This closes the list at one of those
 * with an ellipsis, which ends the name only if the cut was in that list. Returns the cut, or
 * nullptr. */
static const char *expand_to_constraint(GString *name, const char *symbol)
{
    int tries = 0;
    for (const char *cut = symbol; *cut && tries < MOST_CUTS; cut++) {
        if (*cut != 'Q' && !(*cut == 'T' && cut[1] && strchr("knpty", cut[1])))
            continue;
        tries++;
        g_autofree char *closed = g_strdup_printf("%.*szEE", (int)(cut - symbol), symbol);
        if (expand(name, closed, NAME_ONLY) && g_str_has_suffix(name->str, "...>"))
            return cut;
    }
    return nullptr;
}

/* True if nothing but the signature is missing from `name`. */
static bool expand_what_is_known(GString *name, const char *symbol, bool signatures)
{
    if ((signatures && expand(name, symbol, NAME_ONLY | DMGL_PARAMS | DMGL_RET_DROP)) ||
        expand(name, symbol, NAME_ONLY))
        return true;
    const char *cut = expand_to_constraint(name, symbol);
    if (!cut) {
        g_string_assign(name, symbol);
    } else if (*cut == 'Q' && g_str_has_suffix(name->str, ", ...>")) {
        g_string_truncate(name, name->len - strlen(", ...>"));
        g_string_append(name, g_str_has_suffix(name->str, ">") ? " >" : ">");
        return true;
    } else {
        append_hash(name, symbol);
    }
    return false;
}

bool demangle(GString *name, const char *symbol, bool signatures)
{
    const size_t length = *symbol ? length_without_suffix(symbol) : 0;
    g_autofree char *cut = symbol[length] ? g_strndup(symbol, length) : nullptr;
    if (cut)
        symbol = cut;
    bool whole = false;
    if (is_mangled(symbol) && length <= LONGEST_SYMBOL)
        whole = expand_what_is_known(name, symbol, signatures);
    else
        g_string_assign(name, symbol);
    shorten_name(name, symbol);
    return whole;
}

bool is_half_read(const char *name)
{
    return is_mangled(name) || strstr(name, "...>#");
}

void shorten_name(GString *name, const char *identity)
{
    if (name->len <= LONGEST_NAME)
        return;
    g_string_erase(name, KEPT_HEAD, (gssize)(name->len - KEPT_HEAD - KEPT_TAIL));
    g_string_insert(name, KEPT_HEAD, "...");
    append_hash(name, identity);
}
