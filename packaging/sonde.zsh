#compdef sonde
# Completion for sonde. The program itself names the candidates.

local line
local -a lines candidates
lines=("${(@f)$(${~words[1]} complete "${(@Q)words[2,CURRENT]}" 2>/dev/null)}")

for line in $lines; do
    case $line in
    :files)
        compset -P '-*='
        _files
        return
        ;;
    ':command '*)
        shift ${line#* } words
        (( CURRENT -= ${line#* } ))
        _normal
        return
        ;;
    *) candidates+=("${${line/$'\t'/:}%:}") ;;
    esac
done
compset -P '-*='
_describe sonde candidates
