/* Finding cgroup folders, in either version's layout. */
#include <errbar/proc.h>

static bool list_has(const char *list, const char *word)
{
    g_auto(GStrv) words = g_strsplit(list, ",", -1);
    return g_strv_contains((const char *const *)words, word);
}

struct hierarchy {
    char *mount;
    char *root; /* the cgroup that is mounted there: not "/" in a container */
    bool unified;
};

static struct hierarchy find_hierarchy(const char *mounts, const char *controller)
{
    struct hierarchy found = {};
    g_autofree char *text = g_strdup(mounts);
    for (char *rest = text, *line = nullptr; (line = strsep(&rest, "\n"));) {
        const char *type = strstr(line, " - cgroup");
        if (!type)
            continue;
        const bool unified = g_str_has_prefix(type, " - cgroup2 ");
        if (unified ? found.mount != nullptr : !list_has(strrchr(type, ' ') + 1, controller))
            continue;
        g_auto(GStrv) fields = g_strsplit(line, " ", 6);
        if (g_strv_length(fields) < 6)
            continue;
        g_free(found.mount);
        g_free(found.root);
        found = (struct hierarchy){g_strcompress(fields[4]), g_strcompress(fields[3]), unified};
    }
    return found;
}

char *proc_cgroup_mount(const char *controller)
{
    g_autofree char *mounts = proc_read("/proc/self/mountinfo");
    const struct hierarchy hierarchy = find_hierarchy(mounts, controller);
    g_free(hierarchy.root);
    return hierarchy.mount;
}

static bool is_within(const char *cgroup, const char *top)
{
    return g_str_has_prefix(cgroup, top) &&
           (g_str_equal(top, "/") || strchr("/", cgroup[strlen(top)]));
}

char *proc_parse_cgroup_folder(const char *mounts, const char *cgroups, const char *controller)
{
    const struct hierarchy hierarchy = find_hierarchy(mounts, controller);
    g_autofree char *mount = hierarchy.mount;
    g_autofree char *root = hierarchy.root;
    g_autofree char *text = mount ? g_strdup(cgroups) : nullptr;
    for (char *rest = text, *line = nullptr; (line = strsep(&rest, "\n"));) {
        g_auto(GStrv) fields = g_strsplit(line, ":", 3);
        if (g_strv_length(fields) == 3 &&
            (hierarchy.unified ? !*fields[1] : list_has(fields[1], controller)) &&
            is_within(fields[2], root))
            return g_build_filename(mount, fields[2] + strlen(root), nullptr);
    }
    return nullptr;
}

char *proc_cgroup_folder(pid_t pid, const char *controller)
{
    g_autofree char *mounts = proc_read("/proc/self/mountinfo");
    g_autofree char *cgroups = proc_read("/proc/%d/cgroup", pid);
    return proc_parse_cgroup_folder(mounts, cgroups, controller);
}

static GArray *parse_ids(char *text)
{
    GArray *pids = g_array_new(false, false, sizeof(pid_t));
    for (char *rest = text, *line = nullptr; (line = strsep(&rest, "\n"));) {
        const pid_t pid = (pid_t)proc_field_number(line, "", 0);
        if (pid > 0)
            g_array_append_val(pids, pid);
    }
    return pids;
}

GArray *proc_cgroup_processes(const char *folder)
{
    g_autofree char *text = proc_read("%s/cgroup.procs", folder);
    return parse_ids(text);
}

GPtrArray *proc_cgroup_tree(const char *top)
{
    GPtrArray *folders = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(folders, g_strdup(top));
    for (guint i = 0; i < folders->len; i++) {
        g_autoptr(GDir) entries = g_dir_open(folders->pdata[i], 0, nullptr);
        for (const char *name = nullptr; entries && (name = g_dir_read_name(entries));) {
            g_autofree char *path = g_build_filename(folders->pdata[i], name, nullptr);
            if (g_file_test(path, G_FILE_TEST_IS_DIR))
                g_ptr_array_add(folders, g_steal_pointer(&path));
        }
    }
    return folders;
}

static bool add_threads(GHashTable *threads, const char *folder)
{
    g_autofree char *text = proc_read("%s/cgroup.threads", folder);
    if (!text && !(text = proc_read("%s/tasks", folder)))
        return !g_file_test(folder, G_FILE_TEST_EXISTS); /* one that was removed was empty */
    g_autoptr(GArray) tids = parse_ids(text);
    for (guint i = 0; i < tids->len; i++)
        g_hash_table_add(threads, GINT_TO_POINTER(g_array_index(tids, pid_t, i)));
    return true;
}

GHashTable *proc_cgroup_threads(const char *folder)
{
    g_autoptr(GHashTable) threads = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GPtrArray) folders = proc_cgroup_tree(folder);
    for (guint i = 0; i < folders->len; i++)
        if (!add_threads(threads, folders->pdata[i]))
            return nullptr;
    return g_steal_pointer(&threads);
}
