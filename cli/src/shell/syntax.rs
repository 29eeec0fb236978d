//! The shell's commands, their options and their numbers of arguments.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Verb {
    Cat,
    Get,
    Ls,
    Mkdir,
    Mv,
    Put,
    Rm,
}

struct Syntax {
    verb: Verb,
    name: &'static str,
    options: &'static [&'static str],
    operands: &'static str,
    fewest: usize,
    summary: &'static str,
}

#[rustfmt::skip]
const COMMANDS: [Syntax; 7] = [
    Syntax { verb: Verb::Cat, name: "cat", options: &[], operands: "PATH...", fewest: 1,
        summary: "Write files to standard output." },
    Syntax { verb: Verb::Get, name: "get", options: &["-f"], operands: "PATH... [LOCAL]", fewest: 1,
        summary: "Copy files or directories out. -f replaces files." },
    Syntax { verb: Verb::Ls, name: "ls", options: &["-C", "-d", "-h", "-R"], operands: "[PATH...]", fewest: 0,
        summary: "List. -C: paths only; -d: a directory itself; -h: short sizes; -R: recursively." },
    Syntax { verb: Verb::Mkdir, name: "mkdir", options: &["-p"], operands: "PATH...", fewest: 1,
        summary: "Make directories. -p makes parents too, and accepts one that exists." },
    Syntax { verb: Verb::Mv, name: "mv", options: &[], operands: "PATH... TARGET", fewest: 2,
        summary: "Move or rename. It never replaces anything." },
    Syntax { verb: Verb::Put, name: "put", options: &["-f"], operands: "LOCAL... [PATH]", fewest: 1,
        summary: "Copy files, directories or standard input (-) in. -f replaces files, atomically." },
    Syntax { verb: Verb::Rm, name: "rm", options: &["-f", "-r", "-R", "-skipTrash"], operands: "PATH...", fewest: 1,
        summary: "Delete, for good. -r: directories too; -f: a missing path is no error." },
];

pub(super) fn usage() -> String {
    let commands = COMMANDS.iter().map(|Syntax { name, options, operands, summary, .. }| {
        let options: String = options.iter().map(|option| format!("[{option}] ")).collect();
        format!("\n  -{name} {options}{operands}\n      {summary}")
    });
    format!(
        "Usage: verbline dfs [-D key=value]... COMMAND{}\nA relative PATH starts at /user/NAME.",
        commands.collect::<String>()
    )
}

pub(super) struct Invocation<'a> {
    pub verb: Verb,
    pub name: &'static str,
    options: &'a [String],
    pub operands: &'a [String],
}

impl<'a> Invocation<'a> {
    pub fn parse(arguments: &'a [String]) -> Result<Self, String> {
        let (command, rest) = arguments.split_first().ok_or("dfs: No command given")?;
        let syntax = COMMANDS.iter().find(|syntax| command.strip_prefix('-') == Some(syntax.name));
        let syntax = syntax.ok_or_else(|| format!("{command}: Unknown command"))?;

        let is_option = |word: &&String| word.starts_with('-') && *word != "-" && *word != "--";
        let (options, rest) = rest.split_at(rest.iter().take_while(is_option).count());
        let operands =
            if rest.first().is_some_and(|word| word == "--") { &rest[1..] } else { rest };
        if let Some(illegal) =
            options.iter().find(|option| !syntax.options.contains(&option.as_str()))
        {
            Err(format!("{command}: Illegal option {illegal}"))
        } else if operands.len() < syntax.fewest {
            Err(format!(
                "{command}: Not enough arguments: expected {} but got {}",
                syntax.fewest,
                operands.len()
            ))
        } else if operands.iter().any(String::is_empty) {
            Err(format!("{command}: Can not create a Path from an empty string"))
        } else {
            Ok(Self { verb: syntax.verb, name: syntax.name, options, operands })
        }
    }

    pub fn has(&self, option: &str) -> bool {
        self.options.iter().any(|given| given == option)
    }

    /// The sources and the target, which is `.` if there is only one operand.
    pub fn sources_and_target(&self) -> (&'a [String], &'a str) {
        match self.operands {
            [sources @ .., target] if !sources.is_empty() => (sources, target),
            sources => (sources, "."),
        }
    }
}
