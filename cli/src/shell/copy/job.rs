//! Copies one file, or begins one directory, as a command's options say.

use anyhow::Result;

use super::attributes::Attributes;
use super::copier::Copier;
use super::crc;
use super::source::Source;
use super::target::Target;

/// One file or directory to copy.
pub(super) struct Job {
    pub source: Source,
    pub target: Target,
}

/// What is left to do after a job, which for a file is nothing.
#[derive(Default)]
pub(super) struct Remainder {
    pub entries: Vec<Job>,
    /// A directory's, to be set once its entries are in it.
    pub attributes: Option<(Target, Attributes)>,
}

impl Job {
    pub async fn run(self, copier: &Copier<'_>) -> Result<Remainder> {
        let attributes = if copier.preserves { self.source.attributes() } else { None };
        let mut remainder = Remainder::default();
        if self.source.is_directory() {
            let begin = self.begin_directory(copier, attributes.as_ref());
            remainder.entries = copier.interrupt.at_once(begin).await?;
            remainder.attributes = attributes.map(|attributes| (self.target, attributes));
        } else {
            self.copy_file(copier, attributes).await?;
        }
        if let (Some(moved), Source::Local(path, Some(metadata))) = (&copier.moved, self.source) {
            moved.borrow_mut().record(path, metadata);
        }
        Ok(remainder)
    }

    async fn copy_file(&self, copier: &Copier<'_>, attributes: Option<Attributes>) -> Result<()> {
        let Self { source, target } = self;
        if let (Some(moved), Target::Remote(location)) = (&copier.moved, target) {
            moved.borrow_mut().claim(location)?;
        }
        if copier.updates && copier.interrupt.at_once(target.is_copy_of(source)).await? {
            copier.progress.inc(source.length());
            if let Some(attributes) = &attributes {
                copier.interrupt.at_once(target.set_attributes(attributes)).await?;
            }
        } else {
            target.write(copier, source, attributes).await?;
        }
        match target {
            Target::Local(path) if copier.writes_checksums && path.is_file() => {
                crc::write_beside(path, copier.replaces)
            }
            _ => Ok(()),
        }
    }

    /// Makes the directory, and returns a job for each of its entries.
    async fn begin_directory(
        &self,
        copier: &Copier<'_>,
        attributes: Option<&Attributes>,
    ) -> Result<Vec<Self>> {
        let entries = self.source.entries().await?;
        self.target.make_directory(attributes).await?;
        if copier.updates {
            self.target.clear_unfinished().await?;
        }
        let job = |source| Self { target: self.target.for_entry(&source), source };
        Ok(entries.into_iter().map(job).collect())
    }
}
