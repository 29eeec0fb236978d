//! The command line of `bench`.

use clap::{Args, Subcommand, value_parser};

#[derive(Debug, Subcommand)]
pub enum BenchCommand {
    /// Run the server for `bench rpc`
    Serve {
        /// Where to listen, as HOST:PORT
        address: String,
    },
    /// Make calls to `bench serve`
    Rpc(Load),
    /// Create, examine and delete empty files in a running cluster
    Meta {
        /// Operations in flight at once
        #[arg(long, default_value_t = 32, value_parser = value_parser!(u32).range(1..=65536))]
        callers: u32,
        /// Files to create; each is examined ten times
        #[arg(long, default_value_t = 10_000, value_parser = value_parser!(u32).range(1..=10_000_000))]
        files: u32,
        #[command(flatten)]
        options: ClusterOptions,
    },
    /// Write and read files in a running cluster
    Io {
        /// The size of each file, in MiB
        #[arg(long, default_value_t = 1024, value_parser = value_parser!(u32).range(1..))]
        mib: u32,
        /// Files at once
        #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..=256))]
        files: u32,
        #[command(flatten)]
        options: ClusterOptions,
    },
}

#[derive(Debug, Args)]
pub struct ClusterOptions {
    /// Where to make a directory for the files, which is deleted afterwards
    #[arg(long, default_value = "/", value_name = "PATH")]
    pub under: String,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Clone, Default, Args)]
pub struct Load {
    /// The server, as HOST:PORT
    pub address: String,
    /// Bytes in each call
    #[arg(long, default_value_t = 64, value_parser = value_parser!(u32).range(..=1 << 30))]
    pub size: u32,
    /// Calls in flight at once
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..=65536))]
    pub callers: u32,
    /// Connections, among which the callers are shared out
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..=4096))]
    pub connections: u32,
    /// Calls in all, or items with --stream
    #[arg(long, default_value_t = 10_000, value_parser = value_parser!(u32).range(1..=100_000_000))]
    pub calls: u32,
    /// Send the bytes one way, from registered memory, instead of echoing them
    #[arg(long)]
    pub bulk: bool,
    /// Call a method that the server runs with no task of its own
    #[arg(long)]
    pub inline: bool,
    /// Call a method of an evolvable service
    #[arg(long, conflicts_with_all = ["bulk", "inline", "stream"])]
    pub evolvable: bool,
    /// Read one stream from the server on each connection, instead of making calls
    #[arg(long, conflicts_with_all = ["callers", "bulk", "inline", "histogram"])]
    pub stream: bool,
    /// Go through sizes from 64 bytes to 4 MiB, with fewer calls for the large ones
    #[arg(long, conflicts_with = "size")]
    pub sweep: bool,
    /// Also show how the calls' times are spread
    #[arg(long)]
    pub histogram: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Load {
    /// Echoes, with one call for each caller.
    pub fn new(address: &str, size: u32, callers: u32) -> Self {
        Self { address: address.to_owned(), size, callers, calls: callers, ..Self::default() }
    }

    /// Untimed calls come first, so that buffers are registered and pages touched.
    pub fn warm_up_calls(&self) -> u32 {
        (self.calls / 10).min(100)
    }

    /// The payload of so many calls, in MiB.
    pub fn mebibytes(&self, calls: f64) -> f64 {
        calls * f64::from(self.size) / f64::from(1 << 20)
    }
}
