//! Chaos on this host, over TCP. `CHAOS_SEED` and `CHAOS_FAULTS` give another or a longer run.

use std::time::Duration;

use verbline_integration::Cluster;
use verbline_integration::chaos::Chaos;

#[tokio::test(flavor = "multi_thread")]
async fn nothing_acknowledged_is_lost_while_daemons_are_killed_and_frozen() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let chaos = Chaos {
        seed: setting("CHAOS_SEED", 1),
        faults: setting("CHAOS_FAULTS", 30) as usize,
        beat: Duration::from_millis(100),
    };
    let tally = chaos.run(&mut Cluster::local(4, &chaos.options()).await).await;
    println!("seed {}, {} faults: {tally:?}", chaos.seed, chaos.faults);
    assert!(
        [tally.appends, tally.flushes, tally.renames, tally.deletes, tally.recoveries, tally.reads]
            .iter()
            .all(|&count| count > 0)
    );
    assert!(
        tally.failed_writes * 10 < tally.creates + tally.appends,
        "too little was written to prove anything"
    );
}
