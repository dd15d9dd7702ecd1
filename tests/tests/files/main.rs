//! The file tools, rewind and `lsp`, and the suite that every world has to pass: this machine, SSH and E2B.

/// Makes three tests of each function, one for each world.
macro_rules! in_every_world {
    ($($test:ident),+ $(,)?) => {
        in_every_world!(@local: $($test)+);
        in_every_world!(@ssh: $($test)+);
        in_every_world!(@e2b: $($test)+);
    };
    (@$world:ident: $($test:ident)+) => {
        mod $world {$(
            #[test]
            fn $test() {
                if let Some(mut agent) = Option::from(crate::Agent::$world()) {
                    super::$test(&mut agent);
                }
            }
        )+}
    };
}

mod changing;
mod commands;
mod images;
mod lsp;
mod permissions;
mod reading;
mod remote;
mod rewind;
mod searching;
mod worlds;

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use tenon_tests::{API_KEY, Puppet, Value, json, plugin, wait_until};
use worlds::Agent;

fn bash(command: &str) -> Value {
    json!({ "command": command, "description": "Test" })
}

fn file(path: &str) -> Value {
    json!({ "file_path": path })
}

fn edit(path: &str, old: &str, new: &str) -> Value {
    json!({ "file_path": path, "old_string": old, "new_string": new })
}

fn write(path: &str, content: &str) -> Value {
    json!({ "file_path": path, "content": content })
}
