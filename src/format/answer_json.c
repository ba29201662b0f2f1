#include "answer_json.h"

json_object *answer_create(void)
{
    json_object *root = json_object_new_object();
    put_count(root, "schema", 1);
    return root;
}

bool answer_finish(json_object *root, FILE *file)
{
    const int style = JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_NOSLASHESCAPE;
    fprintf(file, "%s\n", json_object_to_json_string_ext(root, style));
    json_object_put(root);
    return true;
}
