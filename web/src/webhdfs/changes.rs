//! The operations that change the namespace. Like HDFS's, some answer `false` instead of failing.

use std::time::{Duration, SystemTime};

use axum::response::IntoResponse;
use verbline_client::ErrorKind::{
    self, AlreadyExists, IsDirectory, NotDirectory, NotFound, OwnSubtree,
};

use super::exception::{Outcome, RemoteException};
use super::queries::reply_json;
use super::request::Request;

/// Answers `true` for a success, and `false` for the errors that `mean_false`.
fn reply_boolean(result: verbline_client::Result<()>, mean_false: &[ErrorKind]) -> Outcome {
    match result {
        Err(error) if !mean_false.contains(&error.kind()) => Err(error.into()),
        result => reply_json(serde_json::json!({ "boolean": result.is_ok() })),
    }
}

pub(super) async fn make_directories(request: &Request) -> Outcome {
    reply_boolean(
        request.client.create_dir_all_with_mode(&request.path, request.mode_or(0o755)?).await,
        &[],
    )
}

/// With options it fails with an error; without, it answers `false`, and moves into a directory.
pub(super) async fn rename(request: &Request) -> Outcome {
    let Request { client, path, .. } = request;
    let target = request.destination()?;
    let options = request.flags("renameoptions", &["NONE", "OVERWRITE", "TO_TRASH"])?;
    if options.iter().any(|option| option == "OVERWRITE") {
        return match client.replace(path, target).await {
            // Not the 404 that reading a directory gets.
            Err(error) if error.kind() == IsDirectory => {
                Err(ErrorKind::Other.because(error).into())
            }
            replaced => Ok(replaced?.into_response()),
        };
    }
    if !options.is_empty() {
        return Ok(client.rename(path, target).await?.into_response());
    }
    let target = match client.status(target).await {
        Ok(status) if status.is_directory => {
            let name = path.rsplit('/').next().unwrap_or_default();
            format!("{}/{name}", target.trim_end_matches('/'))
        }
        Err(error) if error.kind() != NotFound => return Err(error.into()),
        _ => target.to_owned(),
    };
    let moved = if target == *path {
        client.status(path).await.map(drop)
    } else {
        client.rename(path, &target).await
    };
    reply_boolean(moved, &[NotFound, AlreadyExists, NotDirectory, OwnSubtree])
}

pub(super) async fn concat(request: &Request) -> Outcome {
    Ok(request.client.concat(&request.path, &request.sources()?).await?.into_response())
}

pub(super) async fn delete(request: &Request) -> Outcome {
    let Request { client, path, .. } = request;
    let is_recursive = request.boolean("recursive")?.unwrap_or(false);
    if path == "/" {
        if is_recursive || client.status(path).await?.entries == 0 {
            return reply_json(serde_json::json!({ "boolean": false }));
        }
        return Err(ErrorKind::NotEmpty.because("/ is not empty").into());
    }
    let removed =
        if is_recursive { client.remove_all(path).await } else { client.remove(path).await };
    reply_boolean(removed, &[NotFound])
}

pub(super) async fn set_permission(request: &Request) -> Outcome {
    Ok(request.client.set_mode(&request.path, request.mode_or(0o755)?).await?.into_response())
}

pub(super) async fn set_owner(request: &Request) -> Outcome {
    match (request.text("owner"), request.text("group")) {
        (None, None) => {
            Err(RemoteException::bad_parameter("owner", "both it and the group are missing"))
        }
        (owner, group) => {
            Ok(request.client.set_owner(&request.path, owner, group).await?.into_response())
        }
    }
}

/// `None` leaves the time as it is.
fn time_parameter(request: &Request, name: &str) -> Outcome<Option<SystemTime>> {
    let Some(ms) = request.number::<i64>(name)?.filter(|&ms| ms != -1) else { return Ok(None) };
    let time = u64::try_from(ms)
        .ok()
        .and_then(|ms| SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(ms)));
    time.map(Some).ok_or_else(|| RemoteException::bad_parameter(name, "it must be -1 or a time"))
}

pub(super) async fn set_times(request: &Request) -> Outcome {
    let modified = time_parameter(request, "modificationtime")?;
    let accessed = time_parameter(request, "accesstime")?;
    Ok(request.client.set_times(&request.path, modified, accessed).await?.into_response())
}

pub(super) async fn set_replication(request: &Request) -> Outcome {
    let replicas = match request.number("replication")? {
        Some(replicas) => replicas,
        None => request.client.server_defaults().await?.replication,
    };
    reply_boolean(
        request.client.set_replication(&request.path, replicas).await,
        &[NotFound, IsDirectory],
    )
}
