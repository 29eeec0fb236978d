//! Makes and checks users' tokens. Their keys come from the cluster's secret, so nothing is stored
//! but the revocations, which the namenode journals and tells its datanodes.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use sha2::Sha256;
use tokio::sync::watch;
use verbline_conf::Config;
use verbline_protocol::{ErrorKind, FsResult, Revocations};
use verbline_rpc::{Account, Secret, ServerBuilder};

use crate::{Identifier, Token};

/// How often a wait for a token's end looks at the time of day, which may have jumped.
const CLOCK_CHECK_INTERVAL: Duration = Duration::from_secs(60);
/// Hadoop's times are signed.
const LATEST_MS: u64 = i64::MAX as u64;

pub(crate) type Signer = Hmac<Sha256>;

/// Why a token is not taken.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// Its password does not fit its identifier.
    #[error("the token is damaged, or was made from another secret")]
    Forged,
    /// Its time is up.
    #[error("the token of {} has expired, at {}", .0.user, format_time(.0.expires_ms))]
    Expired(Identifier),
    /// An administrator has revoked it, or its user.
    #[error("the token of {} that was issued at {} has been revoked", .0.user, format_time(.0.issued_ms))]
    Revoked(Identifier),
}

pub(crate) fn format_time(time_ms: u64) -> String {
    let time = Timestamp::from_millisecond(time_ms.min(LATEST_MS) as i64);
    format!("{:.0}", time.unwrap_or(Timestamp::MAX))
}

/// Issues and checks tokens. Only a holder of the cluster's secret has one.
pub struct Authority {
    /// Each kind of token has a key of its own, so that none can pass for another.
    users: Signer,
    pub(crate) blocks: Signer,
    tickets: Signer,
    /// `None` until the first [`Self::set_revocations`].
    revocations: watch::Sender<Option<Revocations>>,
    wall_clock: Box<dyn Fn() -> SystemTime + Send + Sync>,
}

fn signer(secret: &Secret, purpose: &str) -> Signer {
    Signer::new_from_slice(&secret.derive(purpose)).expect("HMAC takes a key of any length")
}

impl Authority {
    /// `None` if `ipc.auth` is `none`.
    pub fn from_config(config: &Config) -> Result<Option<Arc<Self>>, verbline_conf::Error> {
        Ok(config.secret()?.map(|secret| Self::new(&secret, SystemTime::now)))
    }

    pub(crate) fn new(
        secret: &Secret,
        wall_clock: impl Fn() -> SystemTime + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            users: signer(secret, "users' tokens"),
            blocks: signer(secret, "block tokens"),
            tickets: signer(secret, "block tokens of Hadoop's clients"),
            revocations: watch::Sender::new(None),
            wall_clock: Box::new(wall_clock),
        })
    }

    /// Milliseconds since 1970, or 0 before.
    pub fn now_ms(&self) -> u64 {
        let since = (self.wall_clock)().duration_since(SystemTime::UNIX_EPOCH);
        since.map_or(0, |time| time.as_millis() as u64)
    }

    fn sign(&self, identifier: &Identifier) -> Signer {
        self.users.clone().chain_update(identifier.encode())
    }

    /// What the holder of the token with this `identifier` must prove to know.
    pub fn password(&self, identifier: &Identifier) -> [u8; 32] {
        self.sign(identifier).finalize().into_bytes().into()
    }

    /// The password of a ticket, which is a block token as Hadoop's clients carry it.
    pub fn ticket_password(&self, identifier: &[u8]) -> [u8; 32] {
        self.tickets.clone().chain_update(identifier).finalize().into_bytes().into()
    }

    /// Whether a ticket that was sent with its `password` was made from this secret.
    pub fn has_issued_ticket(&self, identifier: &[u8], password: &[u8]) -> bool {
        self.tickets.clone().chain_update(identifier).verify_slice(password).is_ok()
    }

    /// A token that is `valid` for so long from now.
    pub fn issue(&self, user: &str, valid: Duration) -> Token {
        let issued_ms = self.now_ms();
        let expires_ms = (u128::from(issued_ms) + valid.as_millis()).min(LATEST_MS.into()) as u64;
        let identifier = Identifier { user: user.into(), issued_ms, expires_ms };
        Token { password: self.password(&identifier), identifier }
    }

    /// Whether `token` was made from this secret, even if it has since expired or been revoked.
    pub fn has_issued(&self, token: &Token) -> bool {
        self.sign(&token.identifier).verify_slice(&token.password).is_ok()
    }

    /// Checks a token that was sent with its password: its signature, and then its standing.
    pub fn check(&self, token: &Token) -> Result<(), Refusal> {
        if !self.has_issued(token) {
            return Err(Refusal::Forged);
        }
        self.check_standing(&token.identifier)
    }

    /// Checks that a token whose password has been proved has neither expired nor been revoked.
    pub fn check_standing(&self, token: &Identifier) -> Result<(), Refusal> {
        if self.now_ms() >= token.expires_ms {
            return Err(Refusal::Expired(token.clone()));
        }
        if is_revoked(&self.revocations.borrow(), token) {
            return Err(Refusal::Revoked(token.clone()));
        }
        Ok(())
    }

    /// For a token that another daemon has accepted, whose revocations may be out of date.
    pub fn check_not_revoked(&self, user: &str, issued_ms: u64) -> FsResult<()> {
        let token = Identifier { user: user.into(), issued_ms, expires_ms: LATEST_MS };
        if is_revoked(&self.revocations.borrow(), &token) {
            return Err(ErrorKind::PermissionDenied.because(Refusal::Revoked(token)));
        }
        Ok(())
    }

    /// Replaces the revocations, and ends the connections of the tokens that they name.
    pub fn set_revocations(&self, revocations: Revocations) {
        self.revocations.send_replace(Some(revocations));
    }

    /// Fails until the revocations are known. A datanode serves no token's holder before that.
    pub fn check_revocations_known(&self) -> FsResult<()> {
        if self.revocations.borrow().is_some() {
            return Ok(());
        }
        Err(ErrorKind::RetryLater
            .because("it has not yet heard from the namenode which tokens are revoked"))
    }

    /// Completes once the token is revoked.
    pub fn revoked(&self, token: Identifier) -> impl Future<Output = Refusal> + use<> {
        let mut revocations = self.revocations.subscribe();
        async move {
            if revocations.wait_for(|known| is_revoked(known, &token)).await.is_err() {
                // The authority is gone, so no revocation will come.
                std::future::pending::<()>().await;
            }
            Refusal::Revoked(token)
        }
    }

    /// Completes once the token has expired or is revoked.
    async fn wait_until_refused(self: Arc<Self>, token: Identifier) -> Refusal {
        loop {
            if let Err(refusal) = self.check_standing(&token) {
                return refusal;
            }
            let left = Duration::from_millis(token.expires_ms.saturating_sub(self.now_ms()));
            let revoked = self.revoked(token.clone());
            if let Ok(refusal) = tokio::time::timeout(left.min(CLOCK_CHECK_INTERVAL), revoked).await
            {
                return refusal;
            }
        }
    }

    /// Lets tokens' holders connect to `server`, until their tokens expire or are revoked.
    pub fn admit_to(self: &Arc<Self>, server: ServerBuilder) -> ServerBuilder {
        let authority = Arc::clone(self);
        server.accounts(move |identity| {
            let token = Identifier::decode(identity).map_err(|problem| problem.to_string())?;
            let key = Secret::new(authority.password(&token)).map_err(|error| error.to_string())?;
            let account = Account::new(&*token.user, key);
            let end = Arc::clone(&authority).wait_until_refused(token);
            Ok(account.until(async { format!("{}\n  try: ask for a new one", end.await) }))
        })
    }
}

fn is_revoked(known: &Option<Revocations>, token: &Identifier) -> bool {
    let mut all = known.iter().flat_map(|known| &known.list);
    all.any(|revoked| revoked.user == token.user && revoked.issued_ms.contains(&token.issued_ms))
}

#[cfg(test)]
pub(crate) mod tests {
    use tokio::time::{Instant, advance};

    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    /// Its time of day follows tokio's clock, from a second after the start of 1970.
    pub fn authority(letter: &str) -> Arc<Authority> {
        let start = Instant::now();
        let clock = move || SystemTime::UNIX_EPOCH + Duration::from_secs(1) + start.elapsed();
        Authority::new(&Secret::new(letter.repeat(32)).unwrap(), clock)
    }

    #[tokio::test(start_paused = true)]
    async fn a_token_holds_only_unchanged_under_its_secret_and_until_its_end() {
        let own = authority("a");
        let token = own.issue("bob", HOUR);
        assert_eq!(own.check(&token), Ok(()));
        assert_eq!(authority("b").check(&token), Err(Refusal::Forged));
        let honest = token.identifier.clone();
        for identifier in [
            Identifier { user: "root".into(), ..honest.clone() },
            Identifier { issued_ms: honest.issued_ms + 1, ..honest.clone() },
            Identifier { expires_ms: honest.expires_ms + 1, ..honest.clone() },
        ] {
            assert_eq!(own.check(&Token { identifier, ..token }), Err(Refusal::Forged));
        }
        let start = Instant::now();
        assert_eq!(
            Arc::clone(&own).wait_until_refused(honest.clone()).await,
            Refusal::Expired(honest)
        );
        assert_eq!(start.elapsed(), HOUR);
        let refusal = own.check(&token).unwrap_err().to_string();
        assert_eq!(refusal, "the token of bob has expired, at 1970-01-01T01:00:01Z");
    }

    #[tokio::test(start_paused = true)]
    async fn a_revocation_names_only_its_users_tokens_of_its_time() {
        let own = authority("a");
        assert!(own.check_revocations_known().is_err());
        let revoked = own.issue("bob", HOUR);
        let other = own.issue("ann", HOUR);
        advance(Duration::from_millis(1)).await;
        let later = own.issue("bob", HOUR);
        let end = tokio::spawn(Arc::clone(&own).wait_until_refused(revoked.identifier.clone()));
        advance(Duration::from_secs(1)).await;
        own.set_revocations(Revocations {
            version: 1,
            list: vec![revoked.identifier.revocation()],
        });
        assert_eq!(end.await.unwrap(), Refusal::Revoked(revoked.identifier.clone()));
        assert_eq!(
            [&revoked, &other, &later].map(|token| own.check(token).is_ok()),
            [false, true, true]
        );
        own.check_revocations_known().unwrap();
    }
}
