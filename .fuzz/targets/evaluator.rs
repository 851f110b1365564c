#[path = "../../src/jobspec"]
mod jobspec {
    mod finding;
    pub mod fuzz;
    mod hcl;
    mod input;
    mod json;
    mod placeholder;
    mod quotable;
    mod source;
    mod tree;
}
