//! What the crate promises, one statement a test, on every device that it applies to.

#[path = "../support/mod.rs"]
mod support;

use std::process::ExitCode;

fn main() -> ExitCode {
    support::Suite::default().run()
}
