# shellcheck shell=bash
# Completion for sonde. The program itself names the candidates.

_sonde() {
    # shellcheck disable=SC2034 # _init_completion sets all four.
    local cur prev words cword candidate offset
    _init_completion -n =: || return
    while IFS=$'\t' read -r candidate _; do
        case $candidate in
        :files)
            cur=${cur#-*=}
            _filedir
            ;;
        ":command "*)
            # COMP_WORDS is also split at = and :, so the command may lie further on there.
            offset=${candidate#* }
            while [[ ${COMP_WORDS[offset]} != "${words[${candidate#* }]%%[=:]*}" ]] &&
                ((offset < COMP_CWORD)); do
                ((offset += 1))
            done
            _command_offset "$offset"
            ;;
        *) COMPREPLY+=("$candidate") ;;
        esac
    done < <("${words[0]/#\~\//$HOME/}" complete "${words[@]:1:cword}" 2>/dev/null)
}

complete -F _sonde sonde
