pub mod http;
pub mod files;
pub mod process;
pub mod sandbox;
pub mod terminal;
