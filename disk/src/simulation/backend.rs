//! File operations on the simulated disk.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::MutexGuard;
use rustix::io::Errno;

use super::content::{FileContent, FolderContent, Node};
use super::state::{DiskState, Fault, Trouble};
use super::{CallKind, SimulatedDisk};
use crate::backend::{Access, Backend, FileHandle, FolderHandle, Lock, Space, Threads, Work};

const CAPACITY: u64 = 1 << 40;

struct SimulatedFile {
    disk: SimulatedDisk,
    path: PathBuf,
    index: usize,
}

struct SimulatedFolder {
    disk: SimulatedDisk,
    path: PathBuf,
    index: usize,
}

/// One disk call that the scheduler has let through. It has the disk to itself.
struct DiskCall<'disk> {
    state: MutexGuard<'disk, DiskState>,
    is_to_fail: bool,
    is_full: bool,
}

fn crashed() -> io::Error {
    io::Error::other("the process has crashed")
}

impl SimulatedDisk {
    fn begin_call(&self, path: &Path, kind: CallKind) -> io::Result<DiskCall<'_>> {
        if let Some(scheduler) = &self.scheduler {
            scheduler.before_call(path, kind);
        }
        let mut state = self.state.lock();
        if state.has_crashed {
            return Err(crashed());
        }
        let trouble = state.trouble_of(path);
        let is_to_fail =
            matches!(trouble, Some(Trouble::Failing(chance)) if state.random.f64() < chance);
        Ok(DiskCall { state, is_to_fail, is_full: trouble == Some(Trouble::Full) })
    }

    /// Begins a call that counts as no step, and fails it at once if its folder is failing.
    fn begin_lookup(&self, path: &Path) -> io::Result<DiskCall<'_>> {
        let call = self.begin_call(path, CallKind::Cached)?;
        if call.is_to_fail { Err(Errno::IO.into()) } else { Ok(call) }
    }
}

impl DiskCall<'_> {
    /// Counts a step. If it is to fail, `harm` runs in its place.
    fn step(&mut self, harm: impl FnOnce(&mut DiskState)) -> io::Result<()> {
        let state = &mut *self.state;
        let fault = state.fault.filter(|&(step, _)| step == state.steps).map(|(_, fault)| fault);
        state.steps += 1;
        if fault == Some(Fault::Crash) {
            state.has_crashed = true;
            return Err(crashed());
        }
        if self.is_to_fail || fault == Some(Fault::Failure) {
            harm(state);
            return Err(Errno::IO.into());
        }
        Ok(())
    }

    fn check_space(&self, file: usize, end: usize) -> io::Result<()> {
        let file = &self.state.files[file];
        let grows = end > file.cached.len().max(file.reserved);
        if self.is_full && grows { Err(Errno::NOSPC.into()) } else { Ok(()) }
    }

    /// Sets or removes entries of one folder, as one step.
    fn link(&mut self, entries: &[(&Path, Option<Node>)]) -> io::Result<()> {
        let parent = entries[0].0.parent();
        assert!(
            entries.iter().all(|(path, _)| path.parent() == parent),
            "a rename leaves its folder"
        );
        let folder = self.state.folder(parent.ok_or(ErrorKind::InvalidInput)?)?;
        let name =
            |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        self.step(|_| ())?;
        self.state.folders[folder]
            .change(entries.iter().map(|(path, node)| (name(path), *node)).collect());
        Ok(())
    }

    fn create(&mut self, path: &Path, node: Node) -> io::Result<()> {
        if self.state.find(path).is_ok() {
            Err(ErrorKind::AlreadyExists.into())
        } else if self.is_full {
            Err(Errno::NOSPC.into())
        } else {
            self.link(&[(path, Some(node))])
        }
    }
}

impl Threads for SimulatedDisk {
    fn spawn(&self, work: Work) {
        match &self.scheduler {
            Some(scheduler) => scheduler.spawn(work),
            None => work(),
        }
    }
}

impl Backend for SimulatedDisk {
    fn threads(&self, _: usize) -> io::Result<Box<dyn Threads>> {
        Ok(Box::new(self.clone()))
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn FileHandle>> {
        let mut call = self.begin_lookup(path)?;
        if access == Access::Create {
            call.create(path, Node::File(call.state.files.len()))?;
            call.state.files.push(FileContent::default());
        }
        let index = call.state.file(path)?;
        call.state.files[index].descriptors += 1;
        Ok(Arc::new(SimulatedFile { disk: self.clone(), path: path.to_owned(), index }))
    }

    fn length(&self, path: &Path) -> io::Result<u64> {
        let state = self.begin_lookup(path)?.state;
        Ok(state.files[state.file(path)?].cached.len() as u64)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut call = self.begin_call(from, CallKind::Cached)?;
        let node = call.state.find(from)?;
        call.link(&[(from, None), (to, Some(node))])
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let mut call = self.begin_call(path, CallKind::Cached)?;
        call.state.file(path)?;
        call.link(&[(path, None)])
    }

    fn is_folder(&self, path: &Path) -> io::Result<bool> {
        Ok(matches!(self.begin_lookup(path)?.state.find(path)?, Node::Folder(_)))
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        let mut call = self.begin_call(path, CallKind::Cached)?;
        call.create(path, Node::Folder(call.state.folders.len()))?;
        call.state.folders.push(FolderContent::default());
        Ok(())
    }

    fn make_private(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn names_in(&self, path: &Path) -> io::Result<Vec<String>> {
        let state = self.begin_lookup(path)?.state;
        Ok(state.folders[state.folder(path)?].cached.keys().cloned().collect())
    }

    fn open_folder(&self, path: &Path) -> io::Result<Box<dyn FolderHandle>> {
        let index = self.begin_lookup(path)?.state.folder(path)?;
        Ok(Box::new(SimulatedFolder { disk: self.clone(), path: path.to_owned(), index }))
    }

    fn lock(&self, _: &Path) -> io::Result<Lock> {
        Ok(Box::new(()))
    }

    fn space(&self, folder: &Path) -> io::Result<Space> {
        let call = self.begin_lookup(folder)?;
        Ok(Space {
            device: call.state.folder(folder)? as u64,
            capacity: CAPACITY,
            available: if call.is_full { 0 } else { CAPACITY },
            is_remote: false,
        })
    }
}

impl FolderHandle for SimulatedFolder {
    fn sync_names(&self) -> io::Result<()> {
        let mut call = self.disk.begin_call(&self.path, CallKind::Sync)?;
        call.step(|_| ())?;
        call.state.folders[self.index].sync();
        Ok(())
    }
}

impl FileHandle for SimulatedFile {
    fn read_at(&self, offset: u64, mut bytes: &mut [u8]) -> io::Result<usize> {
        let state = self.disk.begin_lookup(&self.path)?.state;
        let rest = state.files[self.index].cached.get(offset as usize..).unwrap_or_default();
        io::Write::write(&mut bytes, rest)
    }

    /// Every other page counts as cached.
    fn read_cached_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<usize> {
        let is_cached = !(offset / 4096).is_multiple_of(2);
        if is_cached { self.read_at(offset, bytes) } else { Err(io::ErrorKind::WouldBlock.into()) }
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let offset = offset as usize;
        let mut call = self.disk.begin_call(&self.path, CallKind::Cached)?;
        call.check_space(self.index, offset + bytes.len())?;
        call.step(|state| {
            // The kernel copies a page at a time.
            let part =
                ((offset + state.random.usize(..=bytes.len())) & !4095).saturating_sub(offset);
            if part > 0 {
                state.files[self.index].write(offset, &bytes[..part]);
            }
        })?;
        call.state.files[self.index].write(offset, bytes);
        Ok(())
    }

    fn length(&self) -> io::Result<u64> {
        Ok(self.disk.begin_lookup(&self.path)?.state.files[self.index].cached.len() as u64)
    }

    fn set_length(&self, length: u64) -> io::Result<()> {
        let mut call = self.disk.begin_call(&self.path, CallKind::Cached)?;
        call.step(|_| ())?;
        call.state.files[self.index].set_length(length as usize);
        Ok(())
    }

    fn reserve(&self, range: Range<u64>) -> io::Result<()> {
        let mut call = self.disk.begin_call(&self.path, CallKind::Cached)?;
        call.check_space(self.index, range.end as usize)?;
        call.step(|_| ())?;
        let file = &mut call.state.files[self.index];
        file.reserved = file.reserved.max(range.end as usize);
        Ok(())
    }

    fn is_at(&self, path: &Path) -> io::Result<bool> {
        Ok(self.disk.begin_lookup(path)?.state.file(path)? == self.index)
    }

    fn sync(&self) -> io::Result<()> {
        let mut call = self.disk.begin_call(&self.path, CallKind::Sync)?;
        call.step(|DiskState { files, random, .. }| files[self.index].fail_to_sync(random))?;
        call.state.files[self.index].sync();
        Ok(())
    }

    fn drop_cache(&self) -> io::Result<()> {
        self.disk.begin_lookup(&self.path)?.state.files[self.index].drop_cache();
        Ok(())
    }
}

impl Drop for SimulatedFile {
    fn drop(&mut self) {
        // After a crash, the files are the next process's.
        if let Some(file) = self.disk.state.lock().files.get_mut(self.index) {
            file.descriptors -= 1;
        }
    }
}
