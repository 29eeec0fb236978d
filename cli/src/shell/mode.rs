//! The modes that `-chmod` takes.

const STICKY: u16 = 0o1000;
const ALL_CLASSES: u16 = 0o777 | STICKY;

/// The mode that `change`, in octal or as in `u+x,go-r`, makes of `mode`; `None` if it is neither.
pub(super) fn changed_mode(change: &str, mode: u16, is_directory: bool) -> Option<u16> {
    if change.starts_with(|first: char| first.is_ascii_digit()) {
        return u16::from_str_radix(change, 8)
            .ok()
            .filter(|&mode| mode <= 0o1777 && change.len() >= 3);
    }
    let is_searchable = is_directory || mode & 0o111 != 0;
    change
        .split(',')
        .try_fold(mode, |mode, clause| apply_clause(mode, clause.trim(), is_searchable))
}

/// Applies a clause such as `go-r`. `X` stands for `x` only if `is_searchable`.
fn apply_clause(mode: u16, clause: &str, is_searchable: bool) -> Option<u16> {
    let (who, rest) = clause.split_at(clause.find(['+', '-', '='])?);
    let (operator, rights) = rest.split_at(1);
    let mut classes = if who.is_empty() { ALL_CLASSES } else { 0 };
    for class in who.chars() {
        classes |= match class {
            'u' => 0o700,
            'g' => 0o070,
            'o' => 0o007 | STICKY,
            'a' => ALL_CLASSES,
            _ => return None,
        };
    }
    let mut bits = 0;
    for right in rights.chars() {
        bits |= match right {
            'r' => 0o444,
            'w' => 0o222,
            'X' if !is_searchable => 0,
            'x' | 'X' => 0o111,
            't' => STICKY,
            _ => return None,
        };
    }
    bits &= classes;
    match operator {
        "=" => Some(mode & !classes | bits),
        _ if rights.is_empty() => None,
        "+" => Some(mode | bits),
        _ => Some(mode & !bits),
    }
}

#[test]
fn modes_change_as_with_chmod() {
    for (change, expected) in [
        ("1777", 0o1777),
        ("u+x,g-r,o+r", 0o704),
        ("+t", 0o1640),
        ("-w", 0o440),
        ("go=", 0o600),
        ("a+X", 0o640),
        ("ug=rwx", 0o770),
    ] {
        assert_eq!(changed_mode(change, 0o640, false), Some(expected), "{change}");
    }
    assert_eq!(changed_mode("o+X", 0o640, true), Some(0o641));
    assert!(
        ["999", "64", "4755", "u", "u+", "z+r", "u+s", "u+r,"]
            .iter()
            .all(|change| changed_mode(change, 0, true).is_none())
    );
}
