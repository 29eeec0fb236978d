//! The table of the shell's commands, with their options, operands and summaries.

use super::errors::UsageError;

/// What a command does. Commands that are aliases share one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Verb {
    Append,
    Cat,
    Checksum,
    Chgrp,
    Chmod,
    Chown,
    Concat,
    Count,
    Cp,
    Df,
    Du,
    Expunge,
    Find,
    Get,
    Getmerge,
    Head,
    Help,
    Ls,
    Mkdir,
    MoveFromLocal,
    Mv,
    Put,
    Rm,
    Rmdir,
    Setrep,
    Stat,
    Tail,
    Test,
    Text,
    Touch,
    Touchz,
}

pub(super) struct Syntax {
    pub verb: Verb,
    pub name: &'static str,
    /// With commas between them; one that takes a value has its name after a space.
    options: &'static str,
    /// Brackets mark one that is optional, and dots one that may be repeated.
    operands: &'static str,
    pub summary: &'static str,
}

const fn command(
    verb: Verb,
    name: &'static str,
    options: &'static str,
    operands: &'static str,
    summary: &'static str,
) -> Syntax {
    Syntax { verb, name, options, operands, summary }
}

const PUT_OPTIONS: &str = "-f,-update,-T,-p,-l,-d,-t THREADS,-q SIZE";
const GET_OPTIONS: &str = "-f,-update,-T,-p,-crc,-ignoreCrc,-t THREADS,-q SIZE";

/// Hadoop's other commands and options, each with what it would need.
#[rustfmt::skip]
const UNSUPPORTED: &[(&[&str], &str)] = &[
    (&["-createSnapshot", "-deleteSnapshot", "-renameSnapshot", "-count -s"], "there are no snapshots"),
    (&["-getfacl", "-setfacl"], "there are no ACLs"),
    (&["-getfattr", "-setfattr"], "there are no extended attributes"),
    (&["-ls -e", "-count -e"], "there is no erasure coding"),
    (&["-count -t"], "there are no storage types"),
    (&["-appendToFile -n"], "an append chooses for itself whether to start a new block"),
    (&["-truncate"], "a file cannot be shortened"),
    (&["-moveToLocal"], "use -get, and then -rm"),
    (&["-dus"], "use -du -s"),
    (&["-lsr"], "use -ls -R"),
    (&["-rmr"], "use -rm -r"),
];

/// The error for a command, or for a command and an option, that is not in [`COMMANDS`].
pub(super) fn refusal(words: &str, otherwise: String) -> UsageError {
    let reason = match UNSUPPORTED.iter().find(|(all, _)| all.contains(&words)) {
        Some((_, reason)) => reason,
        None if words.starts_with("-cp -p") => "-p keeps owners, modes and times together",
        None => return UsageError(otherwise),
    };
    UsageError(format!("{words} is not supported: {reason}"))
}

#[rustfmt::skip]
pub(super) const COMMANDS: &[Syntax] = &[
    command(Verb::Append, "-appendToFile", "", "LOCAL... PATH", "Add local files, or standard input (-), to a file. It is made if need be."),
    command(Verb::Cat, "-cat", "-ignoreCrc", "PATH...", "Write files to standard output. -ignoreCrc: take damaged bytes where there are no sound ones."),
    command(Verb::Checksum, "-checksum", "-v", "PATH...", "Print checksums, which depend on the block size. -v prints that too."),
    command(Verb::Chgrp, "-chgrp", "-R", "GROUP PATH...", "Change the group. -R: recursively."),
    command(Verb::Chmod, "-chmod", "-R", "MODE PATH...", "Change the mode, as in 640 or u+x,go-r. -R: recursively."),
    command(Verb::Chown, "-chown", "-R", "OWNER:GROUP PATH...", "Change the owner, the group (:GROUP) or both. -R: recursively."),
    command(Verb::Concat, "-concat", "", "TARGET PATH...", "Move the bytes of files to the end of another, and delete them. No byte is copied."),
    command(Verb::Put, "-copyFromLocal", PUT_OPTIONS, "LOCAL... [PATH]", "The same as -put."),
    command(Verb::Get, "-copyToLocal", GET_OPTIONS, "PATH... [LOCAL]", "The same as -get."),
    command(Verb::Count, "-count", "-q,-u,-h,-v,-x", "PATH...", "Count directories, files and bytes. -q, -u: quotas, of which there are none; -h: short sizes; -v: a heading."),
    command(Verb::Cp, "-cp", "-f,-update,-T,-p,-d,-t THREADS,-q SIZE", "PATH... TARGET", "Copy within a cluster, between two, or to or from file:///. The options are those of -put."),
    command(Verb::Df, "-df", "-h", "[PATH...]", "Show the cluster's space. -h: short sizes."),
    command(Verb::Du, "-du", "-s,-h,-v,-x", "[PATH...]", "Show each entry's size, without and with replicas. -s: one sum; -h: short sizes; -v: a heading."),
    command(Verb::Expunge, "-expunge", "-immediate,-fs URL", "", "Delete what has been in your trash for fs.trash.interval. -immediate: all of it."),
    command(Verb::Find, "-find", "-L,-H", "[PATH...] [EXPRESSION...]", "Print the paths that pass each -name GLOB and -iname GLOB. -print0 ends each with a zero byte."),
    command(Verb::Get, "-get", GET_OPTIONS, "PATH... [LOCAL]", "Copy files or directories out. -f: replace files; -update, -T: as for -put; -p: keep modes and times; -crc: write checksums beside them; -ignoreCrc: as for -cat; -t: files at once."),
    command(Verb::Getmerge, "-getmerge", "-nl,-skip-empty-file", "PATH... LOCAL", "Join files, or those in directories, into one local file. -nl: add a newline after each; -skip-empty-file: but not after an empty one."),
    command(Verb::Head, "-head", "", "PATH", "Write a file's first 1024 bytes."),
    command(Verb::Help, "-help", "", "[COMMAND...]", "Describe commands."),
    command(Verb::Ls, "-ls", "-C,-d,-h,-q,-R,-t,-S,-r,-u", "[PATH...]", "List. -C: paths only; -d: a directory itself; -h: short sizes; -q: ? for control characters; -R: recursively; -t, -S: by time or size; -r: reversed; -u: access times."),
    command(Verb::Mkdir, "-mkdir", "-p", "PATH...", "Make directories. -p makes parents too, and accepts one that exists."),
    command(Verb::MoveFromLocal, "-moveFromLocal", "-f,-p,-l,-d", "LOCAL... PATH", "As -put, and then delete what was copied."),
    command(Verb::Mv, "-mv", "", "PATH... TARGET", "Move or rename. It never replaces anything."),
    command(Verb::Put, "-put", PUT_OPTIONS, "LOCAL... [PATH]", "Copy files, directories or standard input (-) in. -f: replace files, atomically; -update: only those that differ, which resumes a copy; -T: the target is the copy itself, even if it is a directory; -p: keep owners, modes and times; -l: one replica; -t: files at once."),
    command(Verb::Rm, "-rm", "-f,-r,-R,-skipTrash,-safely", "PATH...", "Move to the trash if there is one, and otherwise delete. -r: directories too; -f: a missing path is no error; -safely: ask before deleting many files."),
    command(Verb::Rmdir, "-rmdir", "--ignore-fail-on-non-empty", "PATH...", "Delete empty directories."),
    command(Verb::Setrep, "-setrep", "-R,-w", "REPLICAS PATH...", "Set the replication of files, and of all in directories. -w waits for it."),
    command(Verb::Stat, "-stat", "", "[FORMAT] PATH...", "Print %n name, %F type, %b bytes, %o block size, %r replication, %u owner, %g group, %a and %A mode, %y and %Y change time, %x and %X access time."),
    command(Verb::Tail, "-tail", "-f,-s MILLISECONDS", "PATH", "Write a file's last 1024 bytes. -f goes on as it grows."),
    command(Verb::Test, "-test", "-d,-e,-f,-s,-w,-r,-z", "PATH", "Exit with 0 if it is a directory, exists, is a file, is not empty, is writable, is readable or is empty."),
    command(Verb::Text, "-text", "-ignoreCrc", "PATH...", "As -cat, but decompress gzip, bzip2 and deflate."),
    command(Verb::Touch, "-touch", "-a,-m,-t yyyyMMdd:HHmmss,-c", "PATH...", "Set the access time, the change time or both. -c makes no file."),
    command(Verb::Touchz, "-touchz", "", "PATH...", "Make empty files."),
    command(Verb::Help, "-usage", "", "[COMMAND...]", "The same as -help."),
];

pub fn command_names() -> impl Iterator<Item = &'static str> {
    COMMANDS.iter().map(|syntax| syntax.name)
}

impl Syntax {
    fn options(&self) -> impl Iterator<Item = &'static str> {
        self.options.split_terminator(',')
    }

    /// Whether `option` takes a value; `None` if the command has no such option.
    pub fn takes_value(&self, option: &str) -> Option<bool> {
        let declared = self.options().find(|own| own.split(' ').next() == Some(option))?;
        Some(declared.contains(' '))
    }

    pub fn fewest_operands(&self) -> usize {
        self.operands.split_whitespace().filter(|operand| !operand.starts_with('[')).count()
    }

    pub fn repeats_operands(&self) -> bool {
        self.operands.contains("...")
    }

    /// Such as `-mkdir [-p] PATH...`.
    pub fn line(&self) -> String {
        let options: String = self.options().map(|option| format!("[{option}] ")).collect();
        format!("{} {options}{}", self.name, self.operands).trim_end().into()
    }
}

pub(super) fn find(name: &str) -> Option<&'static Syntax> {
    COMMANDS.iter().find(|syntax| {
        syntax.name == name || syntax.verb == Verb::Help && ["--help", "-h"].contains(&name)
    })
}
