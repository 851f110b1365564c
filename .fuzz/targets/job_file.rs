//! A whole job file, in HCL or in JSON.

#![no_main]

use drover_jobspec::fuzz;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| fuzz::job_file(bytes));
