#!/bin/sh
# Stops the cluster; see `verbline stop-dfs --help`.
exec "$(dirname "$(readlink -f "$0")")/verbline" stop-dfs "$@"
