//! `${…}` in values, by Hadoop's rules.

use std::borrow::Cow;
use std::cell::OnceCell;

use crate::parse::Parsed;
use crate::value::Values;
use crate::{host_name, keys, login_name, old_keys};

/// As in Hadoop; it also ends a variable that refers to itself.
const MAX_SUBSTITUTIONS: usize = 20;
/// The bytes that variables may bring into one value, since many values can name one long text.
const MAX_INSERTED: usize = 8 << 10;

pub(crate) struct Expanded {
    /// Trimmed. A variable that has no value stands in it as it was written.
    pub text: String,
    /// Why the text is not fit for use.
    problem: Option<String>,
}

impl Expanded {
    /// The text, unless a variable has no value or a limit was passed.
    pub fn checked(self) -> Parsed<String> {
        self.problem.map_or(Ok(self.text), Err)
    }
}

/// The offset and name of the first variable at or after `from` that has no other inside it.
fn next_variable(text: &str, from: usize) -> Option<(usize, &str)> {
    text[from..].match_indices("${").find_map(|(start, _)| {
        let rest = &text[from + start + 2..];
        let end = rest.find(['}', '$']).filter(|&end| end > 0 && rest[end..].starts_with('}'))?;
        Some((from + start, &rest[..end]))
    })
}

/// `expression` is `NAME`, `NAME-default` or `NAME:-default`, as in a shell.
fn environment(expression: &str) -> Option<String> {
    let read = |name: &str| std::env::var(name).ok();
    let Some((name, default)) = expression.split_once('-') else { return read(expression) };
    let value = match name.strip_suffix(':') {
        Some(name) => read(name).filter(|value| !value.is_empty()),
        None => read(name),
    };
    Some(value.unwrap_or_else(|| default.to_owned()))
}

fn unbound(name: &str) -> String {
    let advice = match name {
        "user.home" => "\n  try: set HOME, or set hadoop.tmp.dir and ipc.secret.file".into(),
        _ if name.contains('.') => String::new(),
        _ => format!("\n  try: ${{env.{name}}}, if it is an environment variable"),
    };
    format!("the variable ${{{name}}} has no value{advice}")
}

/// The limit that an expansion has passed, if any.
fn excess(steps: usize, inserted: usize) -> Option<String> {
    if steps > MAX_SUBSTITUTIONS {
        Some(format!("it needs over {MAX_SUBSTITUTIONS} substitutions of variables"))
    } else if inserted > MAX_INSERTED {
        Some(format!("its variables stand for more than {} KiB", MAX_INSERTED >> 10))
    } else {
        None
    }
}

/// What RDMA-Hadoop's keys imply is left out, since their values may have variables too.
/// `user` caches the login name, whose look-up may be slow.
fn variable<'a>(
    values: &'a Values,
    name: &str,
    user: &'a OnceCell<String>,
) -> Option<Cow<'a, str>> {
    let key = old_keys::current_name(name);
    let written = values.get(key).map(|value| value.text.as_str());
    if let Some(text) = written.or_else(|| keys::default_of(key)) {
        return Some(text.into());
    }
    Some(match name {
        "user.name" => user.get_or_init(login_name).into(),
        "user.home" => std::env::home_dir()?.into_os_string().into_string().ok()?.into(),
        "host.name" => host_name().into(),
        _ => environment(name.strip_prefix("env.")?)?.into(),
    })
}

pub(crate) fn expand(values: &Values, text: &str) -> Expanded {
    let mut text = text.to_owned();
    let mut problem = None;
    let mut from = 0;
    let mut steps = 0;
    let mut inserted = 0;
    let user = OnceCell::new();
    while let Some((start, name)) = next_variable(&text, from) {
        let end = start + "${}".len() + name.len();
        let value = variable(values, name, &user);
        steps += 1;
        inserted += value.as_deref().map_or(0, str::len);
        if let Some(excess) = excess(steps, inserted) {
            problem.get_or_insert(excess);
            break;
        }
        let value = value.as_deref().map(str::trim);
        // A blank in a path would move it to the root, so it must be asked for with a default.
        let has_default = name.starts_with("env.") && name.contains('-');
        if value.is_none_or(|value| value.is_empty() && !has_default) {
            problem.get_or_insert_with(|| unbound(name));
        }
        match value {
            Some(value) => text.replace_range(start..end, value),
            None => from = end,
        }
    }
    Expanded { text: text.trim().to_owned(), problem }
}
