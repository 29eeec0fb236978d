#!/bin/sh
# Rewrites bindings.rs from the system's <infiniband/verbs.h>, for only the verbs in use.
# Needs bindgen-cli, libclang and libibverbs-dev. Functions are looked up at run time, in library.rs.
set -eu
cd "$(dirname "$0")"
types='context|device_attr|port_attr|gid_entry|gid_type|pd|mr|comp_channel|cq|qp|qp_init_attr|qp_attr'
types="$types|qp_attr_mask|send_wr|recv_wr|wc|async_event|access_flags|send_flags|port_state"
bindgen /usr/include/infiniband/verbs.h --output bindings.rs \
    --allowlist-type "ibv_($types)" --allowlist-var 'IBV_LINK_LAYER_.*' \
    --opaque-type 'ibv_(srq|mw|wq|ah|mw_bind)' \
    --no-doc-comments --no-layout-tests --no-prepend-enum-name --no-derive-debug \
    --with-derive-default --disable-header-comment --use-core --rust-target 1.85 --rust-edition 2024 \
    --blocklist-type '__pthread.*|__atomic_wide.*|pthread_.*' \
    --raw-line 'use libc::{pthread_cond_t, pthread_mutex_t};'
