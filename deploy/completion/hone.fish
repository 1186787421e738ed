function __hone_offers
    set -l words (commandline --tokenize --cut-at-cursor --current-process)
    set -l typed (commandline --cut-at-cursor --current-token)
    $words[1] internal-complete $words[2..] "$typed" 2>/dev/null
end

complete hone --no-files --condition 'count (__hone_offers) >/dev/null' --arguments '(__hone_offers)'
