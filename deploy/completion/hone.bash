# Completion of hone for bash. Where hone offers nothing, file names are offered.
_hone() {
  local word typed=()
  # bash splits --flag=value at the "=".
  for word in "${COMP_WORDS[@]:1:COMP_CWORD}"; do [[ $word == = ]] || typed+=("$word"); done
  [[ ${COMP_WORDS[COMP_CWORD]} != = ]] || typed+=('')
  mapfile -t COMPREPLY < <("${1/#\~/$HOME}" internal-complete "${typed[@]}" 2>/dev/null)
}
complete -o default -F _hone hone
