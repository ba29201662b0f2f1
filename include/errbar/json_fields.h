/* Adding members to a JSON object. */
#pragma once

#include <errbar/base.h>

#include <json.h>

/* JSON has no infinity, so that is null, as NAN is. */
void put_number(json_object *object, const char *key, double value);
void put_count(json_object *object, const char *key, uint64_t value);
void put_flag(json_object *object, const char *key, bool value);
void put_text(json_object *object, const char *key, const char *text);
/* These return the new member, which its parent owns. */
json_object *put_object(json_object *object, const char *key);
json_object *put_array(json_object *object, const char *key);
json_object *append_object(json_object *array);
