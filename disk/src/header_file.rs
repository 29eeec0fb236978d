//! Small files whose content is the message in their header, read and replaced as a whole.

use prost::Message;

use crate::{Access, DiskError, FileFormat, Folder};

impl FileFormat {
    /// Reads a file that is only a header; `None` if it does not exist.
    pub fn load<M: Message + Default>(
        self,
        folder: &Folder,
        name: &str,
    ) -> Result<Option<M>, DiskError> {
        match folder.open_file(name, Access::Read) {
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
            Ok(file) => {
                self.decode(&mut file.cursor(0), file.path()).map(|(message, _)| Some(message))
            }
        }
    }

    /// Replaces a file with a header and `rest`; see [`Folder::replace`].
    pub fn store(
        self,
        folder: &Folder,
        name: &str,
        message: &impl Message,
        rest: &[u8],
    ) -> Result<(), DiskError> {
        folder.replace(name, |file| file.write_at(0, &[&self.encode(message), rest].concat()))
    }
}
