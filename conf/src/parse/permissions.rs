//! Umasks, users' groups, and the paths that are protected.

use std::collections::BTreeMap;

use super::combinators::{Parsed, items};

pub(crate) fn umask(text: &str) -> Parsed<u16> {
    let octal = u16::from_str_radix(text.trim_start_matches("0o"), 8).ok();
    let symbolic = || text.split(',').try_fold(0o777, apply_clause);
    let mask = octal.or_else(symbolic).filter(|&mask| mask <= 0o777);
    mask.ok_or_else(|| "must be octal, such as 022, or of the form u=rwx,g=rx,o=".into())
}

/// The umask after a clause such as `ug=rx`, which says what is allowed.
fn apply_clause(mask: u16, clause: &str) -> Option<u16> {
    let (who, what) = clause.trim().split_once(['=', '+', '-'])?;
    let mut classes = if who.is_empty() { 0o111 } else { 0 };
    for class in who.chars() {
        classes |= [0o100, 0o010, 0o001, 0o111]["ugoa".find(class)?];
    }
    let mut rights = 0;
    for right in what.chars() {
        rights |= 4 >> "rwx".find(right)?;
    }
    let bits = classes * rights;
    Some(if clause.contains('-') { mask | bits } else { mask & !bits })
}

pub(crate) fn groups(text: &str) -> Parsed<BTreeMap<String, Vec<String>>> {
    let users = text.split(';').map(str::trim).filter(|entry| !entry.is_empty()).map(|entry| {
        let (user, groups) = entry.split_once('=').unwrap_or((entry, ""));
        (!user.is_empty() && !groups.contains('='))
            .then(|| (user.trim().to_owned(), items(groups).map(String::from).collect()))
    });
    users.collect::<Option<_>>().ok_or_else(|| "must be of the form alice=staff,ops;bob=".into())
}

/// Paths in the file system, each with single slashes and none at its end.
pub(crate) fn absolute_paths(text: &str) -> Parsed<Vec<String>> {
    let tidy = |path: &str| {
        let names: Vec<&str> = path.split('/').filter(|name| !name.is_empty()).collect();
        if !path.starts_with('/') || names.iter().any(|name| matches!(*name, "." | "..")) {
            return Err(format!("{path:?} must start with /, and have no . or .. in it"));
        }
        Ok(format!("/{}", names.join("/")))
    };
    items(text).map(tidy).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_umask_is_octal_or_says_what_is_allowed() {
        assert_eq!(
            ["027", "27", "u=rwx,g=rx,o=", "ug=rx,u=w", "+rx,u+w,o-rx"].map(umask),
            [0; 5].map(|_| Ok(0o027))
        );
        for text in ["", "8", "1000", "u+-x", "z=r"] {
            assert!(umask(text).is_err(), "{text}");
        }
    }
}
