#include <errbar/base.h>

#include <errno.h>
#include <stdarg.h>

bool fail(GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_propagate_error(error, g_error_new_valist(ERRBAR_ERROR, 0, format, arguments));
    va_end(arguments);
    return false;
}

bool fail_errno(GError **error, int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *context = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_set_error(error, ERRBAR_ERROR, code, "%s: %s%s", context, g_strerror(code),
                code == EMFILE ? "; raise the limit with ulimit -n" : "");
    return false;
}
