//! What a test can do to a simulated disk while it is in use: make a folder fail or fill up, empty
//! it, damage a byte, or write the cache back.

use std::path::Path;

use super::SimulatedDisk;
use super::content::FileContent;
use super::state::Trouble;

impl SimulatedDisk {
    /// Begins a folder's trouble, or with `None` ends it. It outlasts processes and power cuts.
    pub fn set_trouble(&self, folder: &Path, trouble: Option<Trouble>) {
        let troubles = &mut self.state.lock().troubles;
        match trouble {
            Some(trouble) => troubles.insert(folder.to_owned(), trouble),
            None => troubles.remove(folder),
        };
    }

    /// Damages one byte of a file whose name starts with `prefix`, and returns that name.
    pub fn rot(&self, prefix: &str) -> Option<String> {
        let state = &mut *self.state.lock();
        let mut files = state.files_below(0);
        files.retain(|(name, index)| {
            name.starts_with(prefix) && state.files[*index].durable_length() > 0
        });
        let (name, index) = state.random.choice(files)?;
        let file = &mut state.files[index];
        // Most of a small file is padding, and its data is at its end.
        let reach = file.durable_length().min(1 << state.random.u8(..22));
        file.rot(file.durable_length() - state.random.usize(1..=reach));
        Some(name)
    }

    /// Durably deletes all that is in `folder`.
    pub fn empty(&self, folder: &Path) {
        let mut state = self.state.lock();
        if let Ok(index) = state.folder(folder) {
            state.folders[index] = Default::default();
        }
    }

    /// The names of all files, in whichever folder.
    pub fn file_names(&self) -> Vec<String> {
        self.state.lock().files_below(0).into_iter().map(|(name, _)| name).collect()
    }

    /// Makes everything durable, as the kernel does in time, and frees what has been deleted.
    pub fn write_back(&self) {
        let mut state = self.state.lock();
        state.folders.iter_mut().for_each(|folder| folder.sync());
        let mut is_named = vec![false; state.files.len()];
        state.files_below(0).into_iter().for_each(|(_, index)| is_named[index] = true);
        for (file, is_named) in state.files.iter_mut().zip(is_named) {
            if is_named || file.descriptors > 0 {
                file.sync();
            } else {
                *file = FileContent::default();
            }
        }
    }
}
