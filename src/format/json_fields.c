#include <errbar/json_fields.h>

#include <math.h>

void put_number(json_object *object, const char *key, double value)
{
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    g_ascii_formatd(text, sizeof text, "%.12g", value);
    json_object_object_add(object, key,
                           isfinite(value) ? json_object_new_double_s(value, text) : nullptr);
}

void put_count(json_object *object, const char *key, uint64_t value)
{
    json_object_object_add(object, key, json_object_new_uint64(value));
}

void put_flag(json_object *object, const char *key, bool value)
{
    json_object_object_add(object, key, json_object_new_boolean(value));
}

void put_text(json_object *object, const char *key, const char *text)
{
    json_object_object_add(object, key, json_object_new_string(text));
}

json_object *put_object(json_object *object, const char *key)
{
    json_object *member = json_object_new_object();
    json_object_object_add(object, key, member);
    return member;
}

json_object *put_array(json_object *object, const char *key)
{
    json_object *member = json_object_new_array();
    json_object_object_add(object, key, member);
    return member;
}

json_object *append_object(json_object *array)
{
    json_object *member = json_object_new_object();
    json_object_array_add(array, member);
    return member;
}
