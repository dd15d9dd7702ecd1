pub mod http;
pub mod files;
pub mod memory;
pub mod process;
pub mod sandbox;
pub mod server;
pub mod terminal;
