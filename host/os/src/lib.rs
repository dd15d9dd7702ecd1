//! The machine as the host lends it: files, processes and their sandbox, HTTP and the terminal. It knows no Wasm.

pub mod files;
pub mod http;
pub mod memory;
pub mod process;
pub mod sandbox;
pub mod server;
pub mod terminal;
