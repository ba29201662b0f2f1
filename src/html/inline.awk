# Copies a page, putting the text of each style sheet and script in place of the line that names it.
function include(name, tag,    line, status) {
    print "<" tag ">"
    while ((status = (getline line < (folder "/" name))) > 0)
        print line
    if (status < 0)
        exit 1
    print "</" tag ">"
}

BEGIN { FS = "\"" }
/^<link rel="stylesheet"/ { include($4, "style"); next }
/^<script src=/ { include($2, "script"); next }
{ print }
