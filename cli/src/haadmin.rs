//! `haadmin`: the namenodes' roles, moving the lead, and shrinking the group.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::join_all;
use verbline_access::client_endpoint;
use verbline_client::{Client, NamenodeReport, Role};
use verbline_conf::Config;
use verbline_protocol::{FsError, GroupClient, GroupView};
use verbline_rpc::Endpoint;

pub const COMMAND_NAMES: [&str; 4] =
    ["-getAllServiceState", "-getServiceState", "-failover", "-removeMember"];
const USAGE: &str = "usage: verbline haadmin -getAllServiceState | -getServiceState ID | -failover \
                     FROM TO | -removeMember ID";
const ANSWER_TIME: Duration = Duration::from_secs(10);

/// What one namenode has said, or why it has not.
struct Answer {
    /// Its id in the group. Empty if neither it nor the settings give one.
    name: String,
    address: String,
    view: Result<GroupView, FsError>,
}

pub async fn run(config: &Config, arguments: &[String]) -> Result<()> {
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["-getAllServiceState"] => print_states(&ask_all(config).await?),
        ["-getServiceState", name] => {
            let answer = ask_all(config).await?.into_iter().find(|answer| answer.name == name);
            let answer = answer.with_context(|| format!("no namenode is called {name:?}"))?;
            say!("{}", answer.view?.role)?;
            Ok(())
        }
        ["-failover", from, to] => fail_over(&Client::from_config(config).await?, from, to).await,
        ["-removeMember", name] => {
            let client = Client::from_config(config).await?;
            find_member(&client.cluster_report().await?.namenodes, name)?;
            client.remove_namenode(name).await?;
            say!("{name} is no longer a member; stop it, and take it out of the settings")?;
            Ok(())
        }
        _ => bail!(USAGE),
    }
}

async fn ask(endpoint: &Endpoint, name: String, address: String) -> Answer {
    let group = GroupClient::new(endpoint.connect_lazy(&address)).with_timeout(ANSWER_TIME);
    let view = group.view().await.map_err(FsError::from);
    Answer { name: view.as_ref().map_or(name, |view| view.name.clone()), address, view }
}

/// Asks the namenodes in the settings, and then any other members that the most recent view names.
async fn ask_all(config: &Config) -> Result<Vec<Answer>> {
    let endpoint = &client_endpoint(config)?;
    let named = config.named_namenodes()?;
    let given = config.file_system_addresses()?.into_iter().map(|address| {
        let name = named.iter().find(|(_, other)| *other == address).map(|(name, _)| name.clone());
        ask(endpoint, name.unwrap_or_default(), address.to_string())
    });
    let mut answers = join_all(given).await;
    let views = answers.iter().filter_map(|answer| answer.view.as_ref().ok());
    let newest = views.max_by_key(|view| (view.term, view.role == Role::Active));
    let members = newest.map(|view| view.members.clone()).unwrap_or_default();
    let others: Vec<_> = members
        .into_iter()
        .filter(|member| answers.iter().all(|answer| answer.name != member.name))
        .map(|member| ask(endpoint, member.name, member.address))
        .collect();
    answers.extend(join_all(others).await);
    Ok(answers)
}

/// Fails unless one is active.
fn print_states(answers: &[Answer]) -> Result<()> {
    let width = answers.iter().map(|answer| answer.address.len()).max().unwrap_or(0);
    for Answer { address, view, .. } in answers {
        let state = match view {
            Ok(view) => view.role.to_string(),
            Err(error) => {
                format!("unreachable: {}", error.to_string().lines().next().unwrap_or_default())
            }
        };
        say!("{address:width$}  {state}")?;
    }
    let mut views = answers.iter().filter_map(|answer| answer.view.as_ref().ok());
    if views.clone().any(|view| view.role == Role::Active) {
        return Ok(());
    }
    let reason = views.find_map(|view| view.refusal.clone());
    bail!("no namenode is active: {}", reason.as_deref().unwrap_or("none answers"))
}

fn find_member<'a>(members: &'a [NamenodeReport], name: &str) -> Result<&'a NamenodeReport> {
    members.iter().find(|member| member.name == name).with_context(|| {
        let names: Vec<_> = members.iter().map(|member| member.name.as_str()).collect();
        format!("the group has no member {name:?}; it has {names:?}")
    })
}

async fn fail_over(client: &Client, from: &str, to: &str) -> Result<()> {
    let members = client.cluster_report().await?.namenodes;
    let roles = [find_member(&members, from)?.role, find_member(&members, to)?.role];
    ensure!(roles.contains(&Role::Active), "{from} is not the active namenode");
    client.fail_over_to(to).await?;
    say!("Failover to {to} successful")?;
    Ok(())
}
