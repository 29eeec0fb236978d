//! `${…}` in values, by Hadoop's rules.

use crate::{Config, host_name, login_name};

/// As in Hadoop; it also ends a variable that refers to itself.
const MAX_SUBSTITUTIONS: usize = 20;

pub(crate) struct Expanded {
    pub text: String,
    /// Why it is not fit for use.
    pub problem: Option<String>,
}

/// The place and name of the first variable at or after `from` that has no other inside it.
fn next_variable(text: &str, from: usize) -> Option<(usize, &str)> {
    text[from..].match_indices("${").find_map(|(start, _)| {
        let rest = &text[from + start + 2..];
        let end = rest.find(['}', '$']).filter(|&end| end > 0 && rest[end..].starts_with('}'))?;
        Some((from + start, &rest[..end]))
    })
}

fn environment(expression: &str) -> Option<String> {
    let read = |name: &str| std::env::var(name).ok();
    match expression.split_once('-') {
        None => read(expression),
        Some((name, default)) => match name.strip_suffix(':') {
            Some(name) => read(name).filter(|value| !value.is_empty()),
            None => read(name),
        }
        .or_else(|| Some(default.to_owned())),
    }
}

fn unbound(name: &str) -> String {
    let advice = match name {
        "user.home" => "\n  try: set HOME, or set hadoop.tmp.dir and ipc.secret.file".into(),
        _ if name.contains('.') => String::new(),
        _ => format!("\n  try: ${{env.{name}}}, if it is an environment variable"),
    };
    format!("the variable ${{{name}}} has no value{advice}")
}

impl Config {
    fn variable(&self, name: &str) -> Option<String> {
        let built_in = || match name {
            "user.name" => Some(login_name()),
            "user.home" => std::env::home_dir()?.into_os_string().into_string().ok(),
            "host.name" => Some(host_name()),
            _ => environment(name.strip_prefix("env.")?),
        };
        self.raw(crate::hadoop::current_name(name))
            .map(|(text, _)| text.trim().to_owned())
            .or_else(built_in)
    }

    pub(crate) fn expand(&self, text: &str) -> Expanded {
        let (mut text, mut problem, mut from, mut steps) = (text.to_owned(), None, 0, 0);
        while let Some((start, name)) = next_variable(&text, from) {
            steps += 1;
            if steps > MAX_SUBSTITUTIONS {
                problem.get_or_insert_with(|| {
                    format!("it needs over {MAX_SUBSTITUTIONS} substitutions of variables")
                });
                break;
            }
            let (end, value) = (start + name.len() + 3, self.variable(name));
            // A blank in a path would move it to the root, so it must be asked for with a default.
            let has_default = name.starts_with("env.") && name.contains('-');
            if value.as_ref().is_none_or(|value| value.trim().is_empty() && !has_default) {
                problem.get_or_insert_with(|| unbound(name));
            }
            match value {
                Some(value) => text.replace_range(start..end, &value),
                None => from = end,
            }
        }
        Expanded { text, problem }
    }
}
