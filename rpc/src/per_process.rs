//! State of which a forked child must have its own.
//!
//! A child inherits locks that no thread of its own will ever release, and handles whose use would
//! disturb its parent's connections. So it never touches its parent's value.

use std::sync::OnceLock;

/// A value that is made at its first use in each process.
#[derive(Debug)]
pub struct PerProcess<T>(OnceLock<Box<Generation<T>>>);

#[derive(Debug)]
struct Generation<T> {
    process: u32,
    value: T,
    child: PerProcess<T>,
}

impl<T: Default> PerProcess<T> {
    /// For a static.
    #[expect(clippy::new_without_default, reason = "it is of use only as a static")]
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// This costs a system call.
    pub fn get(&self) -> &T {
        self.of(std::process::id())
    }

    fn of(&self, process: u32) -> &T {
        let first_use =
            || Box::new(Generation { process, value: T::default(), child: Self::new() });
        let generation = self.0.get_or_init(first_use);
        if generation.process == process { &generation.value } else { generation.child.of(process) }
    }
}

#[test]
fn a_child_starts_afresh_and_never_waits_for_its_parents_lock() {
    let state = PerProcess::<std::sync::Mutex<u8>>::new();
    let mut parents = state.of(1).lock().unwrap();
    *parents = 7;
    *state.of(2).try_lock().unwrap() += 1;
    assert_eq!(*state.of(2).try_lock().unwrap(), 1);
}
