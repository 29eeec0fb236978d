#!/bin/sh
# Starts the cluster; see `verbline start-dfs --help`.
exec "$(dirname "$(readlink -f "$0")")/verbline" start-dfs "$@"
