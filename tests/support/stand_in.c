#include "stand_in.h"

int start_stand_in(const char *arguments)
{
    need_program("/usr/bin/python3");
    g_setenv("no_proxy", "*", true);
    start("/usr/bin/python3 -I -S $FIXTURES/push/server.py %s 2>server.err", arguments);
    wait_until("[ -e port ]");
    return (int)g_ascii_strtoll(read_file("port"), nullptr, 10);
}

json_object *requests_seen(void)
{
    return json_parse(format("[%s]", g_strdelimit(g_strchomp(read_file("requests")), "\n", ',')));
}

const char *json_text(json_object *root, const char *pointer)
{
    json_object *found = nullptr;
    return json_pointer_get(root, pointer, &found) == 0 ? json_object_get_string(found) : "";
}

char *accepted_stacks(void)
{
    json_object *requests = requests_seen();
    g_autoptr(GString) folded = g_string_new(nullptr);
    for (size_t i = 0; i < json_object_array_length(requests); i++)
        if (g_str_equal(json_text(requests, format("/%zu/answer", i)), "200"))
            g_string_append(folded, json_text(requests, format("/%zu/folded", i)));
    return format("%s", folded->str);
}
