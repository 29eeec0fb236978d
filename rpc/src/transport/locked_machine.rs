//! A machine under its lock.

use std::task::Waker;

use parking_lot::{Mutex, MutexGuard};

use crate::machine::{Machine, Role};

/// The lock is never held across a system call, a long copy or the application's code.
pub(crate) struct LockedMachine<R: ?Sized>(Mutex<Machine<R>>);

impl<R> LockedMachine<R> {
    pub fn new(machine: Machine<R>) -> Self {
        Self(Mutex::new(machine))
    }
}

impl<R: Role + ?Sized> LockedMachine<R> {
    /// Runs `step` under the lock, and then wakes the tasks that it has let go on.
    #[inline]
    pub fn with<T>(&self, step: impl FnOnce(&mut Machine<R>) -> T) -> T {
        let mut machine = self.0.lock();
        let result = step(&mut machine);
        if !machine.collect_wakers().is_empty() {
            unlock_and_wake(machine);
        }
        result
    }
}

fn unlock_and_wake<R: Role + ?Sized>(mut machine: MutexGuard<'_, Machine<R>>) {
    let wakers = machine.collect_wakers();
    // One is the usual case, and needs no new list.
    if wakers.len() == 1
        && let Some(waker) = wakers.pop()
    {
        drop(machine);
        waker.wake();
    } else {
        let all = std::mem::replace(wakers, Vec::with_capacity(wakers.len()));
        drop(machine);
        all.into_iter().for_each(Waker::wake);
    }
}
