#include "address.h"

#define ALPHANUMERIC G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS
#define SERVICE_CHARACTERS ALPHANUMERIC "_.-/"

/* The server's limits. Those on labels are its defaults. */
enum { LONGEST_TENANT = 150, LONGEST_NAME = 1024, LONGEST_VALUE = 2048 };

static bool consists_of(const char *text, const char *characters, size_t longest)
{
    return *text && !text[strspn(text, characters)] && strlen(text) <= longest;
}

static bool check_url(const char *url, GError **error)
{
    if (strpbrk(url, "@?#"))
        return fail(error, "the --push URL must hold no credentials and no query, since other "
                           "users can read a command line; see --token-file");
    g_autoptr(GUri) uri = g_uri_parse(url, G_URI_FLAGS_ENCODED, nullptr);
    const char *scheme = uri ? g_uri_get_scheme(uri) : "";
    const bool is_http = g_str_equal(scheme, "http") || g_str_equal(scheme, "https");
    return (is_http && *(g_uri_get_host(uri) ?: "") && !strchr(url, ' ') && text_is_clean(url)) ||
           fail(error, "--push takes a URL such as http://localhost:4040 or https://HOST");
}

static const char *find_label(const char *const *labels, const char *name)
{
    for (; *labels; labels++)
        if (g_str_has_prefix(*labels, name) && (*labels)[strlen(name)] == '=')
            return *labels + strlen(name) + 1;
    return nullptr;
}

/* The server splits the labels at ',' and '}' and trims them, and has no way to escape either. */
static bool check_label(const char *label, const char *const *later, GError **error)
{
    static const char *const taken[] = {"process", "state", "mark", "pyroscope_spy", nullptr};
    g_auto(GStrv) parts = g_strsplit(label, "=", 2);
    const char *name = parts[0], *value = name ? parts[1] : nullptr;
    if (!value || !*value)
        return fail(error, "--label takes NAME=VALUE, not '%s'", label);
    if (!consists_of(name, ALPHANUMERIC "_.", LONGEST_NAME) || g_ascii_isdigit(*name))
        return fail(error, "a label's name has letters, '_', '.' and later digits, unlike '%s'",
                    name);
    if (g_str_has_prefix(name, "__") || g_strv_contains(taken, name))
        return fail(error, "the label '%s' is reserved", name);
    if (find_label(later, name))
        return fail(error, "the label '%s' is given twice", name);
    if (strpbrk(value, ",}") || !text_is_clean(value) || *value == ' ' ||
        g_str_has_suffix(value, " ") || strlen(value) > LONGEST_VALUE)
        return fail(error,
                    "Pyroscope cannot take the value of '%s': it allows %d bytes of UTF-8, with no "
                    "',', '}', control character or space at an end",
                    name, LONGEST_VALUE);
    if (g_str_equal(name, PUSH_SERVICE_LABEL) &&
        !consists_of(value, SERVICE_CHARACTERS, LONGEST_VALUE))
        return fail(error, "%s has only letters, digits and _.-/, unlike '%s'", name, value);
    return true;
}

bool push_check(const struct push_options *options, GError **error)
{
    if (!check_url(options->url, error))
        return false;
    if (g_strv_length((char **)options->labels) > PUSH_MAX_LABELS)
        return fail(error, "at most %d labels can be given", PUSH_MAX_LABELS);
    for (const char *const *label = options->labels; *label; label++)
        if (!check_label(*label, label + 1, error))
            return false;
    const char *tenant = options->tenant;
    if (tenant && (!consists_of(tenant, ALPHANUMERIC "!-_.*'()", LONGEST_TENANT) ||
                   g_str_equal(tenant, ".") || g_str_equal(tenant, "..")))
        return fail(error, "--tenant takes up to %d letters, digits and !-_.*'(), not '%s'",
                    LONGEST_TENANT, tenant);
    return true;
}

static void append_canonical(GString *name, const char *text)
{
    g_autofree char *copy = g_strdup(*text ? text : "unknown");
    g_string_append(name, g_strcanon(copy, SERVICE_CHARACTERS, '_'));
}

/* "service{name=value,...}" */
static GString *spell_series(const struct push_options *options)
{
    GString *series = g_string_new(nullptr);
    append_canonical(series, find_label(options->labels, PUSH_SERVICE_LABEL) ?: options->service);
    g_string_append_c(series, '{');
    for (const char *const *label = options->labels; *label; label++)
        if (!g_str_has_prefix(*label, PUSH_SERVICE_LABEL "="))
            g_string_append_printf(series, "%s,", *label);
    if (find_label(options->labels, "hostname"))
        g_string_truncate(series, series->len - 1);
    else
        append_canonical(g_string_append(series, "hostname="), g_get_host_name());
    return g_string_append_c(series, '}');
}

char *ingest_url(const struct push_options *options)
{
    GString *url = g_string_new(options->url);
    while (g_str_has_suffix(url->str, "/"))
        g_string_truncate(url, url->len - 1);
    if (!g_str_has_suffix(url->str, "/ingest") || g_str_has_suffix(url->str, "//ingest"))
        g_string_append(url, "/ingest");
    g_autoptr(GString) series = spell_series(options);
    g_string_append(url, "?format=pprof&spyName=errbar&name=");
    g_string_append_uri_escaped(url, series->str, nullptr, false);
    return g_string_free(url, false);
}

bool is_on_this_machine(const struct push_options *options)
{
    g_autoptr(GUri) uri = g_uri_parse(options->url, G_URI_FLAGS_ENCODED, nullptr);
    const char *host = g_uri_get_host(uri);
    return g_str_equal(host, "localhost") || g_str_equal(host, "::1") ||
           (g_hostname_is_ip_address(host) && g_str_has_prefix(host, "127."));
}

bool is_sent_in_clear(const struct push_options *options)
{
    return g_str_equal(g_uri_peek_scheme(options->url), "http") && !is_on_this_machine(options);
}
