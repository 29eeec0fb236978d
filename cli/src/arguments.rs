//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Parser, Subcommand, value_parser};

use crate::bench::BenchCommand;
use crate::daemon::Role;
use crate::launch::DaemonAction;

/// An HDFS-like file system over RDMA.
#[derive(Debug, Parser)]
#[command(name = "verbline", version)]
pub struct Arguments {
    /// A config folder or file [default: $VERBLINE_CONF_DIR, then $HADOOP_CONF_DIR]
    #[arg(long, value_name = "PATH", overrides_with = "config")]
    pub config: Option<PathBuf>,

    /// Change a setting; this and --config may also stand right after the command's name
    #[arg(short = 'D', value_name = "KEY=VALUE", value_parser = parse_setting)]
    pub settings: Vec<(String, String)>,

    /// Act on this host's namenode or datanode, in the background as start-dfs does
    #[arg(long, value_name = "ACTION")]
    pub daemon: Option<DaemonAction>,

    #[command(subcommand)]
    pub command: Command,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Start a throw-away cluster, store a file in it and read it back
    Demo {
        /// The file to store, instead of random bytes
        file: Option<PathBuf>,
    },
    /// List the RDMA ports, and why each is chosen or skipped
    Devices {
        /// A Verbline server, as HOST:PORT, to see which of its ports each one reaches
        address: Option<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Check this host, and the path to a server, step by step
    Doctor {
        /// A Verbline server, as HOST:PORT
        address: Option<String>,
        /// Also measure every pair of ports, against `bench serve`, for a report to paste into a
        /// bug
        #[arg(long, requires = "address")]
        measure: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Connect to any Verbline server, and time some calls
    Ping {
        /// The server, as HOST:PORT
        address: String,
        /// How many calls to make
        #[arg(short, default_value_t = 4, value_parser = value_parser!(u32).range(1..))]
        count: u32,
    },
    /// Run the namenode in the foreground, or prepare its folder
    Namenode {
        /// -format [-force] | -bootstrapStandby [-force] | -importCheckpoint PATH [-force] |
        /// --contact FILE
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Run a datanode in the foreground
    Datanode,
    /// Start the namenodes, and a datanode on each host in the workers file
    StartDfs {
        /// Start without the workers that fail their checks
        #[arg(long)]
        partial: bool,
    },
    /// Stop the daemons that start-dfs started
    StopDfs,
    /// Restart those daemons one at a time, while the cluster serves
    RestartDfs,
    /// Show those daemons, with their transports
    Status,
    /// Print settings
    Getconf {
        /// -confKey KEY | -all | -namenodes | -nnRpcAddresses | -workers
        #[arg(allow_hyphen_values = true, required = true)]
        arguments: Vec<String>,
    },
    /// Work with files; see `verbline dfs -help`
    #[command(disable_help_flag = true)]
    Dfs {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        arguments: Vec<OsString>,
    },
    /// Look after the cluster; see `verbline dfsadmin -help`
    #[command(disable_help_flag = true)]
    Dfsadmin {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        arguments: Vec<String>,
    },
    /// Move replicas until the datanodes are about equally full
    Balancer {
        /// [-threshold PERCENT] [-include HOST,...] [-exclude HOST,...] [-idleiterations N]
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Show the namenodes' roles, move the lead, or shrink the group
    Haadmin {
        /// -getAllServiceState | -getServiceState ID | -failover FROM TO | -removeMember ID
        #[arg(allow_hyphen_values = true, required = true)]
        arguments: Vec<String>,
    },
    /// Check that every block under a path has good replicas
    Fsck {
        /// A path, then any of -files, -blocks, -locations, -openforwrite,
        /// -list-corruptfileblocks and -delete
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Print a token with which a user needs no secret, in the shell, a client or WebHDFS
    Token {
        /// The user that its holder acts as
        user: String,
        /// How long it lasts
        #[arg(long, value_name = "TIME", default_value = "7d", value_parser = crate::token::parse_validity)]
        valid: std::time::Duration,
        /// Write it to this file instead, which Hadoop's clients read too
        #[arg(long)]
        file: Option<PathBuf>,
    },
    /// Measure calls, the namenode, or files
    #[command(subcommand)]
    Bench(BenchCommand),
    /// Print a script that completes commands in a shell
    Completions { shell: clap_complete::Shell },
    /// What start-dfs runs on each host
    #[command(hide = true)]
    Agent,
    /// A daemon as start-dfs runs it
    #[command(hide = true)]
    Detached { role: Role },
}

impl Command {
    /// Whether it serves in the foreground, with standard error as its log.
    pub fn is_server(&self) -> bool {
        matches!(
            self,
            Self::Namenode { .. } | Self::Datanode | Self::Bench(BenchCommand::Serve { .. })
        )
    }

    /// The daemon that `--daemon` is to act on.
    pub fn daemon(&self) -> anyhow::Result<Role> {
        match self {
            Self::Namenode { arguments } if arguments.is_empty() => Ok(Role::Namenode),
            Self::Datanode => Ok(Role::Datanode),
            _ => anyhow::bail!(
                "usage: verbline --daemon start|stop|restart|status namenode|datanode"
            ),
        }
    }

    /// Whether waiting for a cluster is all that it does.
    pub fn only_waits(&self) -> bool {
        let is_wait = |word: &String| word == "-wait" || word == "wait";
        matches!(self, Self::Dfsadmin { arguments } if arguments.iter().any(is_wait))
    }

    pub fn needs_namenode(&self) -> bool {
        matches!(
            self,
            Self::Dfs { .. }
                | Self::Dfsadmin { .. }
                | Self::Haadmin { .. }
                | Self::Fsck { .. }
                | Self::Bench(BenchCommand::Meta { .. } | BenchCommand::Io { .. })
        )
    }
}

fn parse_setting(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.trim().is_empty());
    pair.map(|(key, value)| (key.into(), value.into())).ok_or("write it as KEY=VALUE")
}

impl Arguments {
    pub fn from_command_line() -> Self {
        Self::parse_from(settings_first(std::env::args_os()))
    }
}

/// Whether `word` is an option that every command takes, perhaps with its value attached.
fn is_general_option(word: &OsString) -> bool {
    let starts_with = |option: &str| word.as_encoded_bytes().starts_with(option.as_bytes());
    word == "-fs" || ["-D", "--config", "--daemon"].into_iter().any(starts_with)
}

/// Moves `-D`, `--config`, `--daemon` and Hadoop's `-fs` from after the command's name to before
/// it. Hadoop's commands have words for options, so a parser could not tell `-Dkey=value` from one
/// of theirs.
fn settings_first(arguments: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let mut rest = arguments.into_iter().peekable();
    // The program's name, and then the general options.
    let mut front = Vec::from_iter(rest.next());
    // The command's name, which has two words for `bench`.
    let mut names: Vec<OsString> = Vec::new();
    loop {
        while let Some(option) = rest.next_if(is_general_option) {
            let is_bare = ["-D", "--config", "--daemon", "-fs"].iter().any(|bare| option == *bare);
            let value = if is_bare { rest.next() } else { None };
            match value {
                Some(address) if option == "-fs" => {
                    front.push(format!("-Dfs.defaultFS={}", address.display()).into());
                }
                value => {
                    front.push(option);
                    front.extend(value);
                }
            }
        }
        let expects_name = names.is_empty() || names == ["bench"];
        match rest.next_if(|_| expects_name) {
            Some(name) => names.push(name),
            None => return front.into_iter().chain(names).chain(rest).collect(),
        }
    }
}

#[test]
fn settings_may_stand_before_or_right_after_the_command() {
    let parse = |line: &str| Arguments::parse_from(settings_first(line.split(' ').map(Into::into)));
    let parsed = parse("verbline -D a=1 dfs -Db=2=3 -D c= -ls -Dfile");
    assert_eq!(
        parsed.settings,
        [("a", "1"), ("b", "2=3"), ("c", "")]
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
    );
    assert!(matches!(parsed.command, Command::Dfs { arguments } if arguments == ["-ls", "-Dfile"]));
    assert_eq!(parse("verbline bench -Da=1 serve -Db=2 host:1").settings.len(), 2);
}
