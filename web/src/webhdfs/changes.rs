//! The operations that change the namespace. Like HDFS's, some answer `false` instead of failing.

use std::time::{Duration, SystemTime};

use axum::response::IntoResponse;
use verbline_client::ErrorKind::{
    self, AlreadyExists, IsDirectory, NotDirectory, NotFound, OwnSubtree,
};

use super::error::{Outcome, RemoteException};
use super::queries::reply;
use super::request::Request;

fn boolean(result: verbline_client::Result<()>, mean_false: &[ErrorKind]) -> Outcome {
    match result {
        Err(error) if !mean_false.contains(&error.kind()) => Err(error.into()),
        result => reply(serde_json::json!({ "boolean": result.is_ok() })),
    }
}

pub(super) async fn make_directories(request: &Request) -> Outcome {
    boolean(request.client.create_dir_all_with_mode(&request.path, request.mode(0o755)?).await, &[])
}

pub(super) async fn rename(request: &Request) -> Outcome {
    let Request { client, path, .. } = request;
    let target = request
        .text("destination")
        .ok_or_else(|| RemoteException::bad_parameter("destination", "it is missing"))?;
    match request.text("renameoptions").map(str::to_ascii_uppercase) {
        Some(options) if options.contains("OVERWRITE") => {
            Ok(client.replace(path, target).await?.into_response())
        }
        Some(_) => Ok(client.rename(path, target).await?.into_response()),
        None => {
            let target = match client.status(target).await {
                Ok(status) if status.is_directory => format!(
                    "{}/{}",
                    target.trim_end_matches('/'),
                    path.rsplit('/').next().unwrap_or_default()
                ),
                _ => target.to_owned(),
            };
            let moved = if target == *path {
                client.status(path).await.map(drop)
            } else {
                client.rename(path, &target).await
            };
            boolean(moved, &[NotFound, AlreadyExists, NotDirectory, OwnSubtree])
        }
    }
}

pub(super) async fn delete(request: &Request) -> Outcome {
    let Request { client, path, .. } = request;
    boolean(
        if request.switch("recursive")? {
            client.remove_all(path).await
        } else {
            client.remove(path).await
        },
        &[NotFound],
    )
}

pub(super) async fn set_permission(request: &Request) -> Outcome {
    Ok(request.client.set_mode(&request.path, request.mode(0o755)?).await?.into_response())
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

pub(super) async fn set_times(request: &Request) -> Outcome {
    // -1 leaves one as it is.
    let time = |name| {
        request.number::<i64>(name).map(|ms| {
            SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(ms?.try_into().ok()?))
        })
    };
    Ok(request
        .client
        .set_times(&request.path, time("modificationtime")?, time("accesstime")?)
        .await?
        .into_response())
}

pub(super) async fn set_replication(request: &Request) -> Outcome {
    let replicas = request
        .number("replication")?
        .ok_or_else(|| RemoteException::bad_parameter("replication", "it is missing"))?;
    boolean(request.client.set_replication(&request.path, replicas).await, &[NotFound, IsDirectory])
}
