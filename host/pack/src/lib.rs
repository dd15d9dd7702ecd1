//! The form in which the binary carries a shipped plugin: the component, and its compiled code, so
//! that a first run compiles nothing. Both are compressed.

use std::io;

use sha2::{Digest, Sha256};
use wasmtime::Config;

#[derive(Clone, Copy)]
pub struct Packed {
    pub sha256: &'static str,
    pub component: &'static [u8],
    /// Empty if the build could not compile for this machine.
    pub compiled: &'static [u8],
}

pub fn unpack(packed: &[u8]) -> io::Result<Vec<u8>> {
    zstd::decode_all(packed)
}

/// Compiled code loads only in an engine that is configured as its compiler was.
pub fn engine_config() -> Config {
    let mut config = Config::new();
    config.epoch_interruption(true).concurrency_support(false).native_unwind_info(false).generate_address_map(false);
    config
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}
