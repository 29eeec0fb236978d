use super::*;
use crate::edit::PassTime;

#[test]
fn a_million_empty_files_take_under_125_bytes_each_once_their_replies_have_expired() {
    const FILES: u64 = 1_000_000;
    let mut namespace = Recorded::new().namespace;
    let mut run = |time_ms, request, plan: &dyn Fn(&Namespace) -> Plan| {
        let edit = Edit::new(time_ms, request, plan(&namespace).unwrap().unwrap());
        namespace.apply(position(namespace.history().last().index as usize + 1), &edit).unwrap().0
    };
    let heap = allocation_counter::measure(|| {
        for call in 0..FILES {
            let name = path(&format!("/data/{}/part-{call:07}.parquet", call / 1000));
            let file = run(0, Some(RequestId { client: Uuid::nil(), call }), &|namespace| {
                namespace.plan_file(&superuser(), &name, &new_file(false))
            });
            run(0, None, &|namespace| {
                namespace.plan_complete(&Lease { file, holder: "w".into() }, None)
            });
        }
        run(u64::MAX, None, &|_| Ok(Some(Action::PassTime(PassTime {}))));
    });
    let each = heap.bytes_current as f64 / FILES as f64;
    println!("{each:.1} bytes for each file");
    assert!((100.0..125.0).contains(&each), "{each}");
}
