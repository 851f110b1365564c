//! Durations, quantities and port ranges.

#![no_main]

use drover_api::fuzz;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| fuzz::values(&String::from_utf8_lossy(bytes)));
