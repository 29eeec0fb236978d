//! The host's own file systems.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, IoSliceMut};
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;

use rustix::fs::FallocateFlags;
use rustix::io::{Errno, ReadWriteFlags};
use tokio::runtime::{Builder, Runtime};

use crate::backend::{Access, Backend, FileHandle, FolderHandle, Lock, Space, Threads, Work};

/// What `statfs` calls NFS.
const NFS: i128 = 0x6969;
const GROUP_AND_OTHERS: u32 = 0o077;
const STICKY: u32 = 0o1000;

pub(crate) struct Local;

/// A runtime that runs no task, and is kept for its pool of threads.
struct Pool(Option<Runtime>);

impl Threads for Pool {
    fn spawn(&self, work: Work) {
        if let Some(runtime) = &self.0 {
            runtime.spawn_blocking(work);
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

impl Backend for Local {
    fn threads(&self, most: usize) -> io::Result<Box<dyn Threads>> {
        let runtime =
            Builder::new_current_thread().max_blocking_threads(most).thread_name("disk").build()?;
        Ok(Box::new(Pool(Some(runtime))))
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn FileHandle>> {
        let mut options = File::options();
        options.read(true).write(access != Access::Read).create_new(access == Access::Create);
        Ok(Arc::new(options.mode(0o600).open(path)?))
    }

    fn length(&self, path: &Path) -> io::Result<u64> {
        Ok(path.metadata()?.len())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn is_folder(&self, path: &Path) -> io::Result<bool> {
        Ok(path.metadata()?.is_dir())
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        DirBuilder::new().mode(0o700).create(path)
    }

    fn make_private(&self, path: &Path) -> io::Result<()> {
        let mode = path.metadata()?.mode();
        // A sticky folder, such as /tmp, is everyone's, and others cannot remove what is ours.
        if mode & GROUP_AND_OTHERS == 0 || mode & STICKY != 0 {
            return Ok(());
        }
        fs::set_permissions(path, Permissions::from_mode(mode & !GROUP_AND_OTHERS))
    }

    fn names_in(&self, path: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(path)?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect()
    }

    fn open_folder(&self, path: &Path) -> io::Result<Box<dyn FolderHandle>> {
        Ok(Box::new(File::open(path)?))
    }

    /// The folder itself carries the lock, so taking it leaves no trace.
    fn lock(&self, folder: &Path) -> io::Result<Lock> {
        let handle = File::open(folder)?;
        handle.try_lock()?;
        Ok(Box::new(handle))
    }

    fn space(&self, folder: &Path) -> io::Result<Space> {
        let system = rustix::fs::statvfs(folder)?;
        Ok(Space {
            device: folder.metadata()?.dev(),
            capacity: system.f_blocks.saturating_mul(system.f_frsize),
            available: system.f_bavail.saturating_mul(system.f_frsize),
            is_remote: i128::from(rustix::fs::statfs(folder)?.f_type) == NFS,
        })
    }
}

impl FolderHandle for File {
    fn sync_names(&self) -> io::Result<()> {
        self.sync_all()
    }
}

impl FileHandle for File {
    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<usize> {
        FileExt::read_at(self, bytes, offset)
    }

    fn read_cached_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<usize> {
        Ok(rustix::io::preadv2(
            self,
            &mut [IoSliceMut::new(bytes)],
            offset,
            ReadWriteFlags::NOWAIT,
        )?)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn length(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn set_length(&self, length: u64) -> io::Result<()> {
        self.set_len(length)
    }

    fn reserve(&self, range: Range<u64>) -> io::Result<()> {
        let length = range.end.saturating_sub(range.start);
        match rustix::fs::fallocate(self, FallocateFlags::KEEP_SIZE, range.start, length) {
            // NFS 3 and some others cannot set space aside, but can say whether there is any.
            Err(Errno::OPNOTSUPP) => {
                let system = rustix::fs::fstatvfs(self)?;
                let has_space = system.f_bavail.saturating_mul(system.f_frsize) >= length;
                if has_space { Ok(()) } else { Err(Errno::NOSPC.into()) }
            }
            reserved => Ok(reserved?),
        }
    }

    fn is_at(&self, path: &Path) -> io::Result<bool> {
        let own = self.metadata()?;
        let named = path.metadata()?;
        Ok(own.dev() == named.dev() && own.ino() == named.ino())
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn drop_cache(&self) -> io::Result<()> {
        Ok(rustix::fs::fadvise(self, 0, None, rustix::fs::Advice::DontNeed)?)
    }
}
