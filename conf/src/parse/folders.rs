//! Local folders, alone or in lists, with the storage types that Hadoop puts before them.

use std::collections::HashSet;
use std::path::PathBuf;

use super::combinators::{Parsed, items};

/// The storage types that survive a restart. Verbline treats them all alike.
const LASTING_TYPES: [&str; 4] = ["DISK", "SSD", "ARCHIVE", "NVDIMM"];
const MEMORY_TYPE: &str = "RAM_DISK";

/// One of a list of folders.
pub(crate) struct Folder {
    pub path: PathBuf,
    /// Whether its tag says that a restart of the host empties it.
    pub is_memory: bool,
}

fn tagged_folder(text: &str) -> Parsed<Folder> {
    let tagged = text.strip_prefix('[').and_then(|rest| rest.split_once(']'));
    let (tag, path) = tagged.unwrap_or(("DISK", text));
    let tag = tag.trim().to_ascii_uppercase();
    let is_memory = tag == MEMORY_TYPE;
    if !is_memory && !LASTING_TYPES.contains(&tag.as_str()) {
        return Err(format!(
            "[{tag}] is none of [DISK], [SSD], [ARCHIVE], [NVDIMM] and [RAM_DISK]"
        ));
    }
    Ok(Folder { path: folder(path.trim())?, is_memory })
}

/// At least one, and each only once.
pub(crate) fn folders(text: &str) -> Parsed<Vec<Folder>> {
    let folders = items(text).map(tagged_folder).collect::<Parsed<Vec<_>>>()?;
    let mut seen = HashSet::new();
    if let Some(repeated) = folders.iter().find(|folder| !seen.insert(&folder.path)) {
        return Err(format!("names {} twice", repeated.path.display()));
    }
    if folders.is_empty() { Err("must name a folder".into()) } else { Ok(folders) }
}

/// The folders that may hold replicas. Hadoop, too, puts no ordinary replica in memory.
pub(crate) fn volumes(text: &str) -> Parsed<Vec<PathBuf>> {
    let lasting = folders(text)?.into_iter().filter(|folder| !folder.is_memory);
    let volumes: Vec<PathBuf> = lasting.map(|folder| folder.path).collect();
    if volumes.is_empty() {
        return Err(
            "must name a folder that is no [RAM_DISK], since a restart empties those".into()
        );
    }
    Ok(volumes)
}

/// The first of a list.
pub(crate) fn name_folder(text: &str) -> Parsed<PathBuf> {
    let first = folders(text)?.swap_remove(0);
    if first.is_memory {
        return Err("must be no [RAM_DISK], since a restart empties that".into());
    }
    Ok(first.path)
}

pub(crate) fn folder(text: &str) -> Parsed<PathBuf> {
    if matches!(text, "" | "file:") {
        return Err("must name a folder".into());
    }
    if text.contains([',', '\n']) {
        return Err("must be one folder: a list is not supported".into());
    }
    if let Some(name) = text.strip_prefix('$').and_then(|rest| rest.split('/').next()) {
        return Err(format!(
            "${name} is not expanded; write ${{env.{name}}} for an environment variable"
        ));
    }
    if text.starts_with('~') {
        return Err("~ is not expanded; write ${user.home}".into());
    }
    match text.strip_prefix("file://") {
        Some(path) if !path.starts_with('/') => {
            Err("has a host part: write file:///path, with three slashes".into())
        }
        Some(path) => Ok(path.into()),
        None if text.contains("://") => Err("must be a local folder".into()),
        None => Ok(text.strip_prefix("file:").unwrap_or(text).into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_folders_may_have_blanks_and_storage_types() {
        assert_eq!(
            volumes("[SSD]/a, [disk] file:///b,\n /c,[NVDIMM]/d,"),
            Ok(["/a", "/b", "/c", "/d"].map(Into::into).into())
        );
        for text in [",", "[TAPE]/a", "/a,/a/"] {
            assert!(volumes(text).is_err(), "{text}");
        }
    }

    #[test]
    fn nothing_is_kept_in_memory() {
        assert_eq!(volumes("[ram_disk]/a,/b"), Ok(vec!["/b".into()]));
        assert!(volumes("[RAM_DISK]/a").unwrap_err().contains("RAM_DISK"));
        assert!(name_folder("[RAM_DISK]/a,/b").unwrap_err().contains("RAM_DISK"));
    }

    #[test]
    fn an_ambiguous_folder_is_refused() {
        assert_eq!(["/p", "file:/p", "file:///p"].map(folder), [0; 3].map(|_| Ok("/p".into())));
        assert!(folder("file://a/b").unwrap_err().contains("host part"));
        assert!(folder("/a,/b").is_err());
    }
}
