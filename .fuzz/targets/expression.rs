//! One expression, which gets further into the functions than a whole file does.

#![no_main]

use drover_jobspec::fuzz;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| fuzz::expression(&String::from_utf8_lossy(bytes)));
