//! Every operation of WebHDFS, at both daemons, against every kind of caller.

use std::collections::BTreeSet;

use super::table::{Allows, OWNER, Outcome, Who, make_private_directory};
use crate::web::{Site, http_address};

/// Each with curl's options, its path within the private directory, and its parameters.
#[rustfmt::skip]
const TABLE: &[(&str, Allows, &str, &str, &str)] = &[
    ("GETHOMEDIRECTORY", Allows::AnyUser, "", "", ""),
    ("GETSERVERDEFAULTS", Allows::AnyUser, "", "", ""),
    ("GETSTATUS", Allows::AnyUser, "", "", ""),
    ("GETTRASHROOT", Allows::AnyUser, "", "", ""),
    ("APPEND", Allows::OwnerAndSuperuser, "-X POST -T file", "/f", ""),
    ("CHECKACCESS", Allows::OwnerAndSuperuser, "", "/f", "&fsaction=r--"),
    ("CONCAT", Allows::OwnerAndSuperuser, "-X POST", "/f", "&sources=DIRECTORY/g"),
    ("CREATE", Allows::OwnerAndSuperuser, "-T file", "/new", ""),
    ("DELETE", Allows::OwnerAndSuperuser, "-X DELETE", "/f", ""),
    ("GETCONTENTSUMMARY", Allows::OwnerAndSuperuser, "", "", ""),
    ("GETFILEBLOCKLOCATIONS", Allows::OwnerAndSuperuser, "", "/f", ""),
    ("GETFILECHECKSUM", Allows::OwnerAndSuperuser, "", "/f", ""),
    ("GETFILELINKSTATUS", Allows::OwnerAndSuperuser, "", "/f", ""),
    ("GETFILESTATUS", Allows::OwnerAndSuperuser, "", "/f", ""),
    ("GETQUOTAUSAGE", Allows::OwnerAndSuperuser, "", "", ""),
    ("GET_BLOCK_LOCATIONS", Allows::OwnerAndSuperuser, "", "/f", ""),
    ("LISTSTATUS", Allows::OwnerAndSuperuser, "", "", ""),
    ("LISTSTATUS_BATCH", Allows::OwnerAndSuperuser, "", "", ""),
    ("MKDIRS", Allows::OwnerAndSuperuser, "-X PUT", "/new", ""),
    ("OPEN", Allows::OwnerAndSuperuser, "", "/f", ""),
    ("RENAME", Allows::OwnerAndSuperuser, "-X PUT", "/f", "&destination=DIRECTORY/moved"),
    ("SETPERMISSION", Allows::OwnerAndSuperuser, "-X PUT", "", "&permission=777"),
    ("SETREPLICATION", Allows::OwnerAndSuperuser, "-X PUT", "/f", "&replication=2"),
    ("SETTIMES", Allows::OwnerAndSuperuser, "-X PUT", "/f", "&modificationtime=1"),
    ("SETOWNER", Allows::Superuser, "-X PUT", "", "&owner=eve"),
];

#[test]
fn no_operation_is_missing_from_the_table() {
    let source = include_str!("../../../../web/src/webhdfs/mod.rs");
    let dispatch = source.split_once("match (method").unwrap().1;
    let is_operation = |text: &&str| {
        text.chars().all(|letter| letter.is_ascii_uppercase() || letter == '_')
            && !["GET", "PUT", "POST"].contains(text)
    };
    let served: BTreeSet<_> = dispatch.split('"').skip(1).step_by(2).filter(is_operation).collect();
    assert_eq!(served, TABLE.iter().map(|row| row.0).collect());
}

#[tokio::test]
async fn each_operation_lets_through_only_whom_the_table_says() {
    let mut site = Site::start(1, "-D dfs.replication=1").await;
    site.cluster.host().run("echo more >file").await;
    let owner = site.cluster.client().await.as_user(OWNER);
    let mut numbers = 0..;
    let mut visitors = site.visitors().await;
    visitors.retain(|visitor| visitor.who != Who::Administrator);
    for address in [site.address.clone(), http_address(&site.cluster.datanodes[0]).await] {
        site.address = address;
        for (operation, allows, options, name, parameters) in TABLE {
            for visitor in &visitors {
                let directory = format!("/{}", numbers.next().unwrap());
                make_private_directory(&owner, &directory).await;
                if *operation == "CONCAT" {
                    crate::write(&owner, &format!("{directory}/g"), b"more").await;
                }
                let query = format!(
                    "{operation}{}&user.name={OWNER}&doas={OWNER}&delegation={}",
                    parameters.replace("DIRECTORY", &directory),
                    visitor.token.as_deref().unwrap_or_default()
                );
                let (status, body) =
                    site.call(options, &format!("{directory}{name}"), &query).await;
                let outcome = match status {
                    200 | 201 => Outcome::LetThrough,
                    401 => Outcome::TurnedAway,
                    403 if body.to_string().contains("AccessControlException") => Outcome::Denied,
                    _ => panic!("{operation} by {:?} gave {status} {body}", visitor.who),
                };
                let who = visitor.who;
                assert_eq!(outcome, allows.outcome_for(who), "{operation} by {who:?}: {body}");
            }
        }
    }
}
