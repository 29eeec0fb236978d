//! Parses any bytes as a frame of Hadoop's IPC.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| verbline_hadoop::fuzzing::frame(bytes));
