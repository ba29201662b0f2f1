/* Numbers as text. */
#include "private.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>

G_GNUC_PRINTF(1, 2) static struct spelled spell(const char *format, ...)
{
    struct spelled result;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    return result;
}

/* The decimals that show a positive value to so many significant digits, once it is rounded. */
static int decimals_for(double value, int digits)
{
    const double rounded_up = value / (1 - 0.5 * pow(10, -digits));
    return CLAMP(digits - 1 - (int)floor(log10(rounded_up)), 0, 20);
}

struct spelled spell_share(double share)
{
    if (share <= 0 || share >= 1)
        return spell("%d%%", share > 0 ? 100 : 0);
    return spell("%.*f%%", MAX(2, decimals_for(100 * fmin(share, 1 - share), 1)), 100 * share);
}

struct spelled spell_error(double se)
{
    return se > 0 ? spell("%.*f", decimals_for(100 * se, 2), 100 * se) : spell("0");
}

struct spelled spell_count(uint64_t count)
{
    const struct spelled digits = spell("%" PRIu64, count);
    struct spelled result = {};
    for (size_t from = 0, to = 0, length = strlen(digits.text); from < length; from++) {
        if (from && (length - from) % 3 == 0)
            result.text[to++] = ',';
        result.text[to++] = digits.text[from];
    }
    return result;
}

static struct spelled spell_scaled(double value, double step, const char *const *units)
{
    if (value < step - 0.5)
        return spell("%.0f %s", value, *units);
    for (; units[1] && value >= step - 0.5; units++)
        value /= step;
    return spell("%.*f %s", decimals_for(value, 3), value, *units);
}

struct spelled spell_time(double ns)
{
    static const char *const units[] = {"ns", "µs", "ms", "s", nullptr};
    return ns > 0 ? spell_scaled(ns, 1000, units) : spell("0 s");
}

struct spelled spell_weight(const struct profile *profile, uint64_t weight)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", nullptr};
    if (profile->mode == MODE_ALLOC)
        return spell_scaled((double)weight, 1024, units);
    return measures_time(profile) ? spell_time((double)weight) : spell_count(weight);
}

const char *quantity_name(const struct profile *profile)
{
    static const char *const names[MODE_COUNT] = {
        [MODE_CPU] = "CPU time",          [MODE_WALL] = "thread time",
        [MODE_OFF] = "waiting time",      [MODE_LOCK] = "lock waiting time",
        [MODE_ALLOC] = "bytes allocated",
    };
    return *profile->event ? profile->event : names[profile->mode];
}

const char *frame_suffix(enum code_kind kind, bool inlined)
{
    return kind == CODE_KERNEL ? "_[k]" : kind == CODE_JIT ? "_[j]" : inlined ? "_[i]" : "";
}

static bool tally_matches(const void *rows, uint32_t row, const void *key)
{
    return tally_equals(&((const struct tally_text *)rows)[row].tally, key);
}

const GString *tally_text(struct tally_texts *texts, const struct tally *tally)
{
    const uint32_t row =
        row_index_intern(&texts->index, hash_mix(hash_mix(tally->hits) + tally->weight), tally,
                         tally_matches, texts->known.rows, texts->known.count);
    if (row == texts->known.count) {
        const struct estimate estimate = estimate_share(tally, texts->whole);
        TABLE_APPEND(texts->known, (struct tally_text){*tally, g_string_new(nullptr)});
        texts->spell(texts->known.rows[row].text, &estimate);
    }
    return texts->known.rows[row].text;
}

void tally_texts_deinit(struct tally_texts *texts)
{
    for (uint32_t i = 0; i < texts->known.count; i++)
        g_string_free(texts->known.rows[i].text, true);
    g_free(texts->known.rows);
    row_index_deinit(&texts->index);
}
