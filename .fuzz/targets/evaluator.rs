#[path = "../../src/jobspec"]
mod jobspec {
    mod finding;
    pub mod fuzz;
    mod hcl;
    mod input;
    mod json;
    mod outline;
    mod placeholder;
    mod source;
    mod tree;
}
