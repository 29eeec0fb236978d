//! Parses any bytes as a writer's packets.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| verbline_hadoop::fuzzing::packets(bytes));
