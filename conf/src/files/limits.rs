//! The limits on a file's settings, which are the same for XML and TOML.

/// In one file, with all that it includes. Hadoop has some two thousand keys.
const MAX_SETTINGS: usize = 10_000;
/// In bytes, with any `@host`.
const MAX_KEY_LENGTH: usize = 512;

/// Refuses a file's `count`th key if it passes a limit.
pub(super) fn check_limits(key: &str, count: usize) -> Result<(), String> {
    if key.len() > MAX_KEY_LENGTH {
        Err(format!("a key is longer than {MAX_KEY_LENGTH} bytes"))
    } else if count > MAX_SETTINGS {
        Err(format!("there are more than {MAX_SETTINGS} settings"))
    } else {
        Ok(())
    }
}
