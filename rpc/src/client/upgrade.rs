//! Moves a connection that has a worse path than it could have to a better one, once that is back.
//!
//! Calls under way finish on the old session, which then closes.

use std::sync::{Arc, Weak};
use std::time::Duration;

use super::dialer::Dialer;
use super::servers::Origin;
use super::session::Session;
use crate::fabric::Quality;
use crate::handshake::{self, Aim, Trail};

const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(120);

/// Connects again and again, with growing pauses, until a path beats `quality` or the session ends.
pub(super) async fn look_for_a_better_path(
    dialer: Weak<Dialer>,
    session: Weak<Session>,
    origin: Origin,
    quality: Option<Quality>,
) -> Option<()> {
    let mut pause = FIRST_PAUSE;
    loop {
        // Jitter, so that the connections which one cut has ended do not all try together.
        tokio::time::sleep(pause.mul_f64(1.0 + fastrand::f64() / 4.0)).await;
        pause = (2 * pause).min(LONGEST_PAUSE);
        session.upgrade().filter(|session| session.is_open())?;
        let endpoint = dialer.upgrade()?.endpoint.clone();
        let address = origin.address.to_string();
        let trail = &mut Trail::default();
        let established =
            handshake::connect(&endpoint.0, &address, &[origin.address], Aim::Best, trail).await;
        let Ok(established) = established else { continue };
        let dialer = dialer.upgrade()?;
        let is_short = established.is_short;
        if established.quality > quality {
            dialer.replace(Some(&session), origin, established);
            return Some(());
        }
        // Starting the session lets it say goodbye.
        drop::<Arc<Session>>(Session::start(&dialer, established));
        if !is_short {
            return Some(());
        }
    }
}
