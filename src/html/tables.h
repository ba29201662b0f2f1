/* The page's data, as JSON. */
#pragma once

#include <errbar/format.h>

#include <json.h>

/* A tree and its samples, as the ProfileData of model.js. */
json_object *tables_json(const struct tree *tree);

static inline void put_text(json_object *object, const char *key, const char *text)
{
    json_object_object_add(object, key, json_object_new_string(text));
}

static inline void put_number(json_object *object, const char *key, double number)
{
    json_object_object_add(object, key, json_object_new_double(number));
}

static inline void put_flag(json_object *object, const char *key, bool flag)
{
    json_object_object_add(object, key, json_object_new_boolean(flag));
}

static inline void append_to(json_object *object, const char *list, json_object *item)
{
    json_object_array_add(json_object_object_get(object, list), item);
}
