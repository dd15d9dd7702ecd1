pub mod files;
pub mod http;
pub mod memory;
pub mod process;
pub mod sandbox;
pub mod server;
pub mod terminal;
