//! Reaches the agent on one host: directly if that is this one, and otherwise through ssh.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use verbline_conf::{host_name, is_own_address, keys};

use super::messages::{
    Action, DaemonStatus, HostFacts, MARK, Preparation, Request, STOP_TIME, Started, VERSION,
};
use crate::daemon::{Role, START_TIME};
use crate::host_names::without_brackets;
use crate::settings::Origin;

/// Longer than the resolver's own tries, so that a slow answer cannot make this host seem remote.
const LOOKUP_TIME: Duration = Duration::from_secs(60);
/// For ssh to connect and exchange keys, which takes long on a starved host.
const CONNECT_TIME: Duration = Duration::from_secs(60);
/// For the login and the agent's start, besides any wait of the action's own.
const ANSWER_TIME: Duration = Duration::from_secs(180);
const MAX_OUTPUT: u64 = 1 << 20;

pub struct Host {
    /// As the operator wrote it, perhaps with a user.
    pub name: String,
    pub is_local: bool,
    pub roles: Vec<Role>,
    /// Whether it has a datanode only because there is no workers file.
    pub is_assumed_worker: bool,
    /// The id of its namenode, in a group. A host with several counts once for each.
    pub member: Option<String>,
}

fn words_of(variable: &str) -> Result<Vec<String>> {
    shlex::split(&std::env::var(variable).unwrap_or_default())
        .with_context(|| format!("{variable} has a quote that is not closed"))
}

async fn read_text(stream: Option<impl AsyncRead + Unpin>) -> String {
    let mut bytes = Vec::new();
    if let Some(stream) = stream {
        // What came before a failure is all that there is to show.
        let _ = stream.take(MAX_OUTPUT).read_to_end(&mut bytes).await;
    }
    String::from_utf8_lossy(&bytes).trim().replace("\r\n", "\n")
}

async fn resolves_to_this_host(name: &str) -> bool {
    match tokio::time::timeout(LOOKUP_TIME, tokio::net::lookup_host((name, 0))).await {
        Ok(Ok(mut addresses)) => addresses.any(|address| is_own_address(address.ip())),
        _ => false,
    }
}

/// The program and its options, to which the host and a command line are added.
fn ssh_words() -> Result<Vec<String>> {
    let replacement = words_of("VERBLINE_SSH")?;
    let options = words_of("HADOOP_SSH_OPTS")?;
    if !replacement.is_empty() {
        return Ok([replacement, options].concat());
    }
    // ssh takes the first value of each option, so the operator can change only the later ones.
    let mut words = vec!["ssh".to_owned(), "-oBatchMode=yes".to_owned()];
    words.extend(options);
    words.extend([format!("-oConnectTimeout={}", CONNECT_TIME.as_secs()), "-T".into()]);
    Ok(words)
}

impl Host {
    /// Looks the name up, to learn whether it is this host's.
    pub async fn resolve(name: &str, role: Role) -> Self {
        let name = without_brackets(name);
        let is_local = !name.contains('@')
            && (name.eq_ignore_ascii_case(&host_name()) || resolves_to_this_host(name).await);
        Self {
            name: name.to_owned(),
            is_local,
            roles: vec![role],
            is_assumed_worker: false,
            member: None,
        }
    }

    /// Such as `datanode` or `namenode nn1`.
    pub fn daemon_name(&self, role: Role) -> String {
        let member = self.member.as_ref().filter(|_| role == Role::Namenode);
        member.map_or(role.to_string(), |id| format!("{role} {id}"))
    }

    /// Reports a problem of this host's on standard error.
    pub fn complain(&self, problem: impl std::fmt::Display) {
        complain!("{}: {}", self.name, format!("{problem:#}").replace('\n', "\n  "));
    }

    /// Checks the host's binary, settings and folders for all its roles.
    pub async fn check(&self, origin: &Origin) -> Result<HostFacts> {
        self.ask(origin, Action::Check(self.roles.clone())).await
    }

    /// The host keeps `secret` only if it has none.
    pub async fn start(
        &self,
        origin: &Origin,
        role: Role,
        secret: Option<Vec<u8>>,
        preparation: Option<Preparation>,
    ) -> Result<Started> {
        self.ask(origin, Action::Start { role, secret, preparation }).await
    }

    /// Returns a few words on what was done.
    pub async fn stop(&self, origin: &Origin, role: Role) -> Result<String> {
        self.ask(origin, Action::Stop(role)).await
    }

    pub async fn status(&self, origin: &Origin, role: Role) -> Result<DaemonStatus> {
        self.ask(origin, Action::Status(role)).await
    }

    fn agent_command(&self) -> Result<Command> {
        let binary = std::env::current_exe()?;
        if self.is_local {
            let mut command = Command::new(binary);
            command.arg("agent");
            return Ok(command);
        }
        let words = ssh_words()?;
        let mut command = Command::new(&words[0]);
        let binary =
            shlex::try_quote(binary.to_str().context("the path of verbline is not UTF-8")?)?;
        // A replacement may not know BatchMode, but any ssh behind it then has nobody to ask.
        command
            .args(&words[1..])
            .arg(&self.name)
            .arg(format!("{binary} agent"))
            .envs([("SSH_ASKPASS_REQUIRE", "force"), ("SSH_ASKPASS", "false")]);
        Ok(command)
    }

    /// Runs the agent once, which may cost a login.
    async fn ask<T: DeserializeOwned>(&self, origin: &Origin, action: Action) -> Result<T> {
        let limit = ANSWER_TIME
            + match action {
                Action::Start { .. } => STOP_TIME + START_TIME,
                Action::Check(_) | Action::Stop(_) => 2 * STOP_TIME,
                Action::Status(_) => Duration::ZERO,
            };
        let mut origin = origin.clone();
        origin.settings.extend(self.member.clone().map(|id| (keys::NAMENODE_ID.name().into(), id)));
        let request = serde_json::to_vec(&Request {
            version: VERSION.into(),
            origin,
            log_filter: std::env::var("VERBLINE_LOG").ok(),
            action,
        })?;
        let mut command = self.agent_command()?;
        let child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn();
        let mut child = child
            .with_context(|| format!("cannot run {}", command.as_std().get_program().display()))?;
        let input = child.stdin.take();
        let output = child.stdout.take();
        let errors = child.stderr.take();
        let send = async {
            if let Some(mut input) = input {
                // If the agent does not read, its status and its errors say why.
                let _ = input.write_all(&request).await;
            }
        };
        let ended = tokio::time::timeout(limit, async {
            tokio::join!(send, read_text(output), read_text(errors), child.wait())
        })
        .await;
        let ((), output, errors, status) =
            ended.map_err(|_| anyhow!("no answer within {limit:?}"))?;
        if let Some(answer) = output.lines().rev().find_map(|line| line.strip_prefix(MARK)) {
            return serde_json::from_str::<Result<T, String>>(answer)?
                .map_err(|refusal| anyhow!(refusal));
        }
        match status?.code() {
            Some(255) => bail!(
                "ssh failed: {errors}\n  try: ssh {} true, which must work without a question",
                self.name
            ),
            Some(126 | 127) => bail!(
                "verbline cannot be run there: {errors}\n  try: install it at the same path, {}",
                std::env::current_exe()?.display()
            ),
            code => bail!(
                "verbline gave no answer (status {}): {errors}",
                code.map_or("unknown".into(), |code| code.to_string())
            ),
        }
    }
}
