//! Checks the checked-in bindings against the system's header, by compiling assertions in C.

use std::fmt::Write as _;
use std::mem::offset_of;
use std::process::Command;

use super::bindings::*;

macro_rules! layouts {
    ($($name:ident { $($field:ident),* })*) => {
        vec![$(
            (format!("sizeof(struct {})", stringify!($name)), size_of::<$name>()),
            $((
                format!("offsetof(struct {}, {})", stringify!($name), stringify!($field)),
                offset_of!($name, $field),
            ),)*
        )*]
    };
}

fn compiles(facts: &[(String, usize)]) -> Result<(), String> {
    let mut source = String::from("#include <stddef.h>\n#include <infiniband/verbs.h>\n");
    for (expression, value) in facts {
        writeln!(source, "_Static_assert({expression} == {value}, \"{expression}\");").unwrap();
    }
    let file = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
    std::fs::write(&file, source).unwrap();
    let output = Command::new("cc").arg("-fsyntax-only").arg(file.path()).output().unwrap();
    output.status.success().then_some(()).ok_or(String::from_utf8_lossy(&output.stderr).into())
}

#[test]
#[ignore = "needs a C compiler and libibverbs-dev: run integration/test"]
fn the_bindings_match_the_system_header() {
    let mut facts = layouts! {
        ibv_device { transport_type, name, dev_path }
        ibv_context { ops, async_fd, num_comp_vectors }
        ibv_context_ops { poll_cq, req_notify_cq, post_send, post_recv }
        ibv_device_attr { phys_port_cnt }
        ibv_gid_entry { gid, gid_index, port_num, gid_type }
        ibv_async_event { element, event_type }
        ibv_mr { lkey }
        ibv_comp_channel { fd }
        ibv_qp { qp_num }
        ibv_qp_cap { max_send_wr, max_recv_wr, max_send_sge, max_recv_sge, max_inline_data }
        ibv_qp_init_attr { send_cq, recv_cq, cap, qp_type, sq_sig_all }
        ibv_global_route { dgid, flow_label, sgid_index, hop_limit, traffic_class }
        ibv_ah_attr { grh, dlid, sl, is_global, port_num }
        ibv_qp_attr {
            qp_state, path_mtu, rq_psn, sq_psn, dest_qp_num, qp_access_flags, ah_attr, pkey_index,
            max_rd_atomic, max_dest_rd_atomic, min_rnr_timer, port_num, timeout, retry_cnt, rnr_retry
        }
        ibv_sge { addr, length, lkey }
        ibv_send_wr { wr_id, next, sg_list, num_sge, opcode, send_flags }
        ibv_recv_wr { wr_id, next, sg_list, num_sge }
        ibv_wc { wr_id, status, vendor_err, byte_len }
    };
    // This struct grows with new releases, and only its oldest part is filled.
    let port = layouts! {
        ibv_port_attr { state, active_mtu, gid_tbl_len, pkey_tbl_len, lid, link_layer, flags }
    };
    facts.extend(port.into_iter().skip(1));
    facts.push(("IBV_QPF_GRH_REQUIRED".into(), super::context::GLOBAL_ROUTE_REQUIRED.into()));
    compiles(&facts).unwrap();

    facts[0].1 += 8;
    assert!(compiles(&facts).unwrap_err().contains("sizeof(struct ibv_device)"));
}
