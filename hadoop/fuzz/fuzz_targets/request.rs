//! Parses any bytes as a request of Hadoop's data transfer.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| verbline_hadoop::fuzzing::request(bytes));
