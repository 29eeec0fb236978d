# shellcheck shell=bash
# Clients that work until the file `done` appears. Each notes its rounds, and any failure.

content() { seq "$1" $(($1 + 30000)); }

# One round: writes a file, renames it, and reads an older one back.
use_files() {
    content "$1" | verbline dfs -put - "/load/$1.new" &&
        verbline dfs -mv "/load/$1.new" "/load/$1" &&
        verbline dfs -cat "/load/$((($1 + 1) / 2))" | cmp - <(content $((($1 + 1) / 2)))
}

start_load() {
    verbline dfs -mkdir /load
    touch failures
    (
        round=0
        until [ -e 'done' ]; do
            round=$((round + 1))
            use_files $round || echo "round $round" >>failures
            sleep 0.2
        done
        echo $round >rounds
    ) 2>>load.log &
    load=$!
    # This file is open through every recipe.
    (
        until [ -e 'done' ]; do seq 8000 && sleep 0.2; done | tee open |
            verbline dfs -put -d - /load/open || echo 'the open file' >>failures
    ) 2>>load.log &
    writer=$!
}

check_load() {
    touch 'done'
    wait $load $writer
    if [ -s failures ]; then
        cat failures load.log
        return 1
    fi
    verbline dfs -get /load .
    cmp open load/open
    for round in $(seq "$(cat rounds)"); do
        cmp "load/$round" <(content "$round")
    done
    echo "No client failed in $(cat rounds) rounds, and $SECONDS s."
}
