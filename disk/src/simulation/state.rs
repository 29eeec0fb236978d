//! All that a simulated disk holds, and the faults that are set to befall it.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use fastrand::Rng;

use super::content::{FileContent, FolderContent, Node};

/// What happens at one step, which is an operation that changes the disk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The process ends: this step and all later ones fail.
    Crash,
    /// This step alone fails. A write leaves part of its bytes, and a sync gives up on some.
    Failure,
}

/// A lasting state of a folder, and of all below it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Trouble {
    /// Each call fails with this chance, as with [`Fault::Failure`].
    Failing(f64),
    /// No file or folder can be made, and none can grow beyond what it has reserved.
    Full,
}

#[derive(Clone, Default)]
pub(super) struct DiskState {
    pub files: Vec<FileContent>,
    /// The first is the root.
    pub folders: Vec<FolderContent>,
    pub random: Rng,
    /// How many steps this process has taken.
    pub steps: u64,
    /// The number of the step that is to go wrong, and how.
    pub fault: Option<(u64, Fault)>,
    pub has_crashed: bool,
    /// By the folder that has each.
    pub troubles: BTreeMap<PathBuf, Trouble>,
}

impl DiskState {
    pub fn find(&self, path: &Path) -> io::Result<Node> {
        let mut names = path.components().filter(|name| matches!(name, Component::Normal(_)));
        let found = names.try_fold(Node::Folder(0), |node, name| match node {
            Node::Folder(index) => {
                self.folders[index].cached.get(name.as_os_str().to_str()?).copied()
            }
            Node::File(_) => None,
        });
        found.ok_or(ErrorKind::NotFound.into())
    }

    pub fn file(&self, path: &Path) -> io::Result<usize> {
        match self.find(path)? {
            Node::File(index) => Ok(index),
            Node::Folder(_) => Err(ErrorKind::IsADirectory.into()),
        }
    }

    pub fn folder(&self, path: &Path) -> io::Result<usize> {
        match self.find(path)? {
            Node::Folder(index) => Ok(index),
            Node::File(_) => Err(ErrorKind::NotADirectory.into()),
        }
    }

    pub fn trouble_of(&self, path: &Path) -> Option<Trouble> {
        let mut troubles = self.troubles.iter();
        troubles.find(|(folder, _)| path.starts_with(folder)).map(|(_, &trouble)| trouble)
    }

    /// The names and indexes of the files anywhere below a folder.
    pub fn files_below(&self, folder: usize) -> Vec<(String, usize)> {
        let files_of = |(name, &node): (&String, &Node)| match node {
            Node::File(index) => vec![(name.clone(), index)],
            Node::Folder(index) => self.files_below(index),
        };
        self.folders[folder].cached.iter().flat_map(files_of).collect()
    }
}
