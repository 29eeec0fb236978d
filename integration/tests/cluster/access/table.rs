//! The callers that every method of every door is tried with.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use verbline_conf::login_name;

use crate::web::Site;
use crate::write;

pub const OWNER: &str = "bob";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Who {
    Nobody,
    Expired,
    /// Another user, who has put the owner's name in their own token.
    Changed,
    Revoked,
    AnotherUser,
    Owner,
    /// With a token.
    Superuser,
    /// With the secret.
    Administrator,
}

/// Who may call a method about the owner's private file.
#[derive(Debug, Clone, Copy)]
pub enum Allows {
    AnyUser,
    OwnerAndSuperuser,
    Superuser,
    /// The user whom the lease or the block's token was given to. The secret stands in for anyone.
    Grantee,
    SecretOnly,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Outcome {
    TurnedAway,
    Denied,
    LetThrough,
}

impl Allows {
    pub fn outcome_for(self, who: Who) -> Outcome {
        match (who, self) {
            (Who::Nobody | Who::Expired | Who::Changed | Who::Revoked, _) => Outcome::TurnedAway,
            (Who::Administrator, _)
            | (_, Self::AnyUser)
            | (Who::Owner, Self::OwnerAndSuperuser | Self::Grantee)
            | (Who::Superuser, Self::OwnerAndSuperuser | Self::Superuser) => Outcome::LetThrough,
            _ => Outcome::Denied,
        }
    }
}

pub struct Visitor {
    pub who: Who,
    pub user: String,
    pub token: Option<String>,
}

fn with_owners_name(token: &str) -> String {
    let change = |part| {
        let mut bytes = URL_SAFE_NO_PAD.decode(part).unwrap();
        let place = bytes.windows(3).position(|name| name == b"eve").unwrap();
        bytes[place..][..3].copy_from_slice(OWNER.as_bytes());
        URL_SAFE_NO_PAD.encode(bytes)
    };
    token.split(',').map(change).collect::<Vec<_>>().join(",")
}

impl Site {
    pub async fn visitors(&self) -> Vec<Visitor> {
        let superuser = login_name();
        let expired = self.token(&format!("{OWNER} --valid 1ms")).await;
        let revoked = self.token(OWNER).await;
        self.admin(&format!("-revokeToken {revoked}")).await;
        let others = self.token("eve").await;
        let all = [
            (Who::Nobody, OWNER, None),
            (Who::Expired, OWNER, Some(expired)),
            (Who::Changed, OWNER, Some(with_owners_name(&others))),
            (Who::Revoked, OWNER, Some(revoked)),
            (Who::AnotherUser, "eve", Some(others)),
            (Who::Owner, OWNER, Some(self.token(OWNER).await)),
            (Who::Superuser, &superuser, Some(self.token(&superuser).await)),
            (Who::Administrator, &superuser, None),
        ];
        all.map(|(who, user, token)| Visitor { who, user: user.into(), token }).into()
    }
}

/// Makes a directory that only the owner can enter, with the file `f` in it.
pub async fn make_private_directory(owner: &verbline_client::Client, path: &str) {
    owner.create_dir_with_mode(path, 0o700).await.unwrap();
    write(owner, &format!("{path}/f"), b"private").await;
}
