/* The text of /proc and /sys. Each input goes to every parser. */
#include "fuzz.h"

#include "symbol/kernel.h"

#include <errbar/proc.h>

static void check_mapping(void *size, const struct mapping *mapping)
{
    g_assert(mapping->start < mapping->end && strlen(mapping->path) < *(size_t *)size);
}

static void read_as_kallsyms(const uint8_t *bytes, size_t size)
{
    scoped_fd int fd = file_holding(bytes, size);
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    struct kernel_names *names = kernel_names_create(path, nullptr);
    for (uint64_t address = 0xff; address != UINT64_MAX; address = address << 8 | 0xff) {
        const char *name = kernel_name(names, address);
        g_assert(!name || strlen(name) < size);
    }
    kernel_names_destroy(names);
}

int fuzz_proc(const uint8_t *bytes, size_t size)
{
    g_autofree char *text = g_strndup((const char *)bytes, size);
    struct proc_stat stat;
    if (proc_parse_stat(text, &stat))
        g_assert(memchr(stat.name, 0, sizeof stat.name));
    proc_field_number(text, "Uid:", 0);
    g_autoptr(GArray) cpus = proc_parse_cpus(text);
    g_assert(!cpus || cpus->len);
    g_free(proc_parse_cgroup_folder(text, text, "cpu"));
    proc_parse_maps(text, check_mapping, &size);
    read_as_kallsyms(bytes, size);
    return 0;
}
