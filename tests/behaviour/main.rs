//! What the crate promises, one statement a test, on every device that it applies to.
//!
//! Each file is a topic: plain functions, and a `statements!` that says where each one runs.

#[macro_use]
mod harness;
#[path = "../support/mod.rs"]
mod support;

mod cost;
mod depth;
mod differences;
mod programs;
mod threads;

use std::process::ExitCode;

fn main() -> ExitCode {
    let mut suite = support::Suite::default();
    for register in [
        cost::register,
        depth::register,
        differences::register,
        programs::register,
        threads::register,
    ] {
        register(&mut suite);
    }
    suite.run()
}
