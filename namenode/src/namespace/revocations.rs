//! Revoked tokens. They are part of the namespace, so they are journalled and replicated with it.

use verbline_protocol::{ErrorKind, Revocation};

use super::{Namespace, Plan};
use crate::edit::Action;

/// Each datanode is sent the whole list.
const MOST_REVOCATIONS: usize = if cfg!(test) { 4 } else { 4096 };
/// A revocation is kept this long after its tokens' end, since hosts' clocks differ.
const MARGIN_MS: u64 = 24 * 3600 * 1000;

fn is_needed(earlier: &Revocation, new: &Revocation, now_ms: u64) -> bool {
    let has_lapsed = earlier.expires_ms.is_some_and(|end| end.saturating_add(MARGIN_MS) < now_ms);
    !has_lapsed && !new.covers(earlier)
}

impl Namespace {
    pub fn revocations(&self) -> &[Revocation] {
        &self.stored.revocations
    }

    pub fn plan_revocation(&self, mut tokens: Revocation, now_ms: u64) -> Plan {
        let all = self.revocations();
        if all.iter().any(|earlier| earlier.covers(&tokens)) {
            return Ok(None);
        }
        let is_of_user = *tokens.issued_ms.start() == 0;
        if is_of_user {
            // The administrator's clock may be behind the one that has dated a token.
            tokens.issued_ms = 0..=now_ms.max(*tokens.issued_ms.end());
        }
        let kept = all.iter().filter(|earlier| is_needed(earlier, &tokens, now_ms));
        if kept.count() >= MOST_REVOCATIONS {
            return Err(ErrorKind::NoSpace.because(format_args!(
                "{MOST_REVOCATIONS} revocations are in force already\n  try: revoke a user who has \
                 several, which replaces those; or change the secret"
            )));
        }
        Ok(Some(Action::Revoke(tokens.into())))
    }

    pub(super) fn revoke(&mut self, tokens: Revocation, now_ms: u64) {
        let all = &mut self.stored.revocations;
        all.retain(|earlier| is_needed(earlier, &tokens, now_ms));
        all.push(tokens);
    }
}

#[test]
fn the_list_is_bounded_and_sheds_what_has_expired_or_is_covered() {
    let mut namespace = Namespace::default();
    let mut revoke = |user: &str, issued_ms, expires_ms, now_ms| {
        let tokens = Revocation { user: user.into(), issued_ms, expires_ms };
        match namespace.plan_revocation(tokens, now_ms).map_err(|error| error.kind())? {
            Some(Action::Revoke(tokens)) => namespace.revoke(tokens.into(), now_ms),
            other => assert!(other.is_none()),
        }
        Ok(namespace.revocations().iter().map(|tokens| *tokens.issued_ms.end()).collect())
    };
    for issued in [1, 2, 3, 3] {
        revoke("bob", issued..=issued, Some(100), 10).unwrap();
    }
    assert_eq!(revoke("ann", 4..=4, Some(100), 10), Ok(vec![1, 2, 3, 4]));
    assert_eq!(revoke("ann", 5..=5, Some(100), 10), Err(ErrorKind::NoSpace));
    assert_eq!(revoke("bob", 0..=9, None, 10), Ok(vec![4, 10]));
    assert_eq!(revoke("ann", 6..=6, None, 101 + MARGIN_MS), Ok(vec![10, 6]));
}
