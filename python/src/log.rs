//! Passes Verbline's log to Python's `logging`.
//!
//! No thread of Verbline's ever takes the GIL, which could hang it while Python shuts down. Lines
//! wait here instead, until a call of Python's is under way.

use std::fmt::{self, Write};
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use tracing::field::Field;
use tracing::subscriber::Interest;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use verbline_rpc::PerProcess;

const LOGGER: &str = "verbline";
/// Lines beyond so many are dropped.
const MOST_WAITING: usize = 1000;

/// The logger's level when the latest client was made.
static THRESHOLD: AtomicI32 = AtomicI32::new(i32::MAX);

struct Line {
    /// As Python numbers it.
    level: i32,
    text: String,
}

fn lock_waiting_lines() -> MutexGuard<'static, Vec<Line>> {
    static WAITING: PerProcess<Mutex<Vec<Line>>> = PerProcess::new();
    WAITING.get().lock().unwrap_or_else(PoisonError::into_inner)
}

fn python_level(level: Level) -> i32 {
    match level {
        Level::ERROR => 40,
        Level::WARN => 30,
        Level::INFO => 20,
        Level::DEBUG => 10,
        Level::TRACE => 5,
    }
}

struct ToPython;

impl<S: Subscriber> Layer<S> for ToPython {
    fn register_callsite(&self, _: &'static Metadata<'static>) -> Interest {
        Interest::sometimes()
    }

    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        metadata.is_event() && python_level(*metadata.level()) >= THRESHOLD.load(Ordering::Relaxed)
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut text = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            // Writing to a string cannot fail.
            let _ = match field.name() {
                "message" => write!(text, "{value:?}"),
                name => write!(text, " {name}={value:?}"),
            };
        });
        let mut waiting = lock_waiting_lines();
        if waiting.len() < MOST_WAITING {
            waiting.push(Line { level: python_level(*event.metadata().level()), text });
        }
    }
}

fn logger(py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
    py.import("logging")?.call_method1("getLogger", (LOGGER,))
}

/// Starts to keep the lines that the logger now wants.
pub fn follow_logger(py: Python<'_>) -> PyResult<()> {
    THRESHOLD.store(logger(py)?.call_method0("getEffectiveLevel")?.extract()?, Ordering::Relaxed);
    // It fails only if it has been done before.
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(ToPython));
    Ok(())
}

/// Hands the waiting lines to the logger.
pub fn deliver(py: Python<'_>) -> PyResult<()> {
    let lines = std::mem::take(&mut *lock_waiting_lines());
    for Line { level, text } in lines {
        logger(py)?.call_method1("log", (level, "%s", text))?;
    }
    Ok(())
}
