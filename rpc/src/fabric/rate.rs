//! The speed of a link.

use std::fmt;

use serde::Serialize;

/// The speed of a link, as its port states it. It serialises as a number of Mbit/s.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Rate(pub(crate) u32);

impl Rate {
    /// Zero if the port does not say.
    pub fn megabits_per_second(self) -> u32 {
        self.0
    }

    /// From the kernel's text, such as `2.5 Gb/sec (1X SDR)`.
    pub(crate) fn from_sysfs(text: &str) -> Option<Self> {
        let gigabits: f64 = text.split_once(" Gb/sec")?.0.parse().ok()?;
        Some(Self((gigabits * 1000.0) as u32))
    }

    /// For comparing links, of which one that states no rate still counts.
    pub(crate) fn weight(self) -> u64 {
        self.0.max(1).into()
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            0 => out.write_str("unknown rate"),
            megabits => write!(out, "{} Gbit/s", f64::from(megabits) / 1000.0),
        }
    }
}

#[test]
fn the_kernels_text_is_read_with_its_fraction() {
    let shown = |text| Rate::from_sysfs(text).unwrap_or_default().to_string();
    assert_eq!(
        ["2.5 Gb/sec (1X SDR)", "800 Gb/sec (4X XDR)", "fast"].map(shown),
        ["2.5 Gbit/s", "800 Gbit/s", "unknown rate"]
    );
}
