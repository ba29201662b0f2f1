# shellcheck shell=bash
# Completion for bash. Subcommands, options and choices are asked of errbar itself.

# Adds the words of stdin that begin with $1.
_errbar_offer() {
    local word
    while read -r word; do
        [[ $word != "$1"* ]] || COMPREPLY+=("$word")
    done
}

# $1 is an action of compgen.
_errbar_offer_paths() {
    compopt -o filenames 2>/dev/null
    _errbar_offer '' < <(compgen -A "$1" -- "$2")
}

# The value of option $1, whose help calls it $2, where $3 has been typed.
_errbar_value() {
    case $2 in
    FILE) compopt -o default 2>/dev/null ;;
    DIR | PATH) _errbar_offer_paths directory "$3" ;;
    PID*) _errbar_offer "$3" < <(cd /proc && printf '%s\n' [0-9]*) ;;
    MODE | FORMAT | HOW | EVENT)
        _errbar_offer "$3" < <("$program" "$subcommand" "$1" '' 2>&1 |
            sed -nE "/ takes one of /{s/.* takes one of (.*), not ''$/\1/; s/, /\n/g; p}")
        ;;
    esac
}

# The launched command begins at word $1.
_errbar_command() {
    if declare -F _command_offset >/dev/null; then
        _command_offset "$1"
    elif (($1 == COMP_CWORD)); then
        _errbar_offer_paths command "$current"
    else
        compopt -o default 2>/dev/null
    fi
}

_errbar() {
    local program=${1/#\~/$HOME} current=$2 subcommand=record subcommands line word option=
    local -i at=1
    local -A values=() # what each option's help calls its value
    COMPREPLY=()
    subcommands=$("$program" --help 2>/dev/null | sed -nE 's/^  ([a-z]+) .*/\1/p')
    if ((COMP_CWORD == 1)) && [[ $current != [-./~]* ]]; then
        _errbar_offer "$current" <<<"$subcommands"
        ((${#COMPREPLY[@]} == 0)) || return 0
    elif ((COMP_CWORD > 1)) && grep -qxF -- "${COMP_WORDS[1]}" <<<"$subcommands"; then
        subcommand=${COMP_WORDS[at++]}
    fi

    local help pattern='^  (-.|  )[, ] (--[a-z-]+)(=([^ ]+))?'
    help=$("$program" "$subcommand" --help 2>/dev/null)
    while IFS= read -r line; do
        [[ $line =~ $pattern ]] || continue
        values[${BASH_REMATCH[2]}]=${BASH_REMATCH[4]}
        values[${BASH_REMATCH[1]}]=${BASH_REMATCH[4]}
    done <<<"$help"

    # Bash makes words of the = and : in a value, as in --label a=b and --push http://host.
    for (( ; at < COMP_CWORD; at++)); do
        word=${COMP_WORDS[at]}
        if [[ $word == [=:] ]]; then
            option=${option:-=}
        elif [[ $option ]]; then
            option=
        elif [[ $word == -?* && $word != -- ]]; then
            [[ $word == --* ]] || word=-${word: -1}
            option=${values[$word]:+$word}
        elif [[ $help == *COMMAND* ]]; then
            [[ $word != -- ]] || at+=1
            _errbar_command "$at"
            return 0
        fi
    done

    if [[ $option ]]; then
        _errbar_value "$option" "${values[$option]-}" "$current"
    elif [[ $current == -* ]]; then
        _errbar_offer "$current" < <(printf '%s\n' "${!values[@]}" | grep -e ^--)
    elif [[ $help == *COMMAND* ]]; then
        _errbar_command "$at"
    else
        compopt -o default 2>/dev/null
    fi
    return 0
}

complete -F _errbar errbar
