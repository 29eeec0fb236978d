//! Keeps verbs that block off the runtime's workers.

use std::ops::{Deref, DerefMut};

use tokio::runtime::Handle;

use crate::{Error, ErrorKind};

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|error| Err(Error::new(ErrorKind::Other, error)))
}

/// A value that takes a card milliseconds to destroy, and so is dropped on another thread.
pub(crate) struct SlowToDrop<T: Send + 'static>(Option<T>);

const TAKEN: &str = "the value is taken only by `into_inner` and `drop`";

impl<T: Send + 'static> SlowToDrop<T> {
    pub fn new(value: T) -> Self {
        Self(Some(value))
    }

    pub fn into_inner(mut self) -> T {
        self.0.take().expect(TAKEN)
    }
}

impl<T: Send + 'static> Deref for SlowToDrop<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect(TAKEN)
    }
}

impl<T: Send + 'static> DerefMut for SlowToDrop<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect(TAKEN)
    }
}

impl<T: Send + 'static> Drop for SlowToDrop<T> {
    fn drop(&mut self) {
        if let Some(value) = self.0.take()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn_blocking(move || drop(value));
        }
    }
}
