//! Mends a fault in componentize-qjs.
//!
//! Its runtime lets go of borrowed handles after an export has returned, which is too late: the call traps. It
//! lets go of owned ones in time, and both are dropped alike, so it is made to take every handle as owned. The
//! JavaScript layer then disposes of an export's arguments.

use std::ops::Range;

use anyhow::{Result, bail};
use wasmparser::{Parser, Payload};

pub fn release_borrows_in_time(component: &mut [u8]) -> Result<()> {
    match (exported_index(component, "wit_dylib_push_own")?, exported_index(component, "wit_dylib_push_borrow")?) {
        (Some(own), Some(borrow)) if own.len() == borrow.len() => component.copy_within(own, borrow.start),
        // No export takes a borrowed handle.
        (_, None) => {}
        _ => bail!(
            "this componentize-qjs makes components of an unknown form; take it off PATH, and tenon installs its own"
        ),
    }
    Ok(())
}

/// Where the bytes are that say which function a core module exports under this name.
fn exported_index(component: &[u8], name: &str) -> Result<Option<Range<usize>>> {
    for payload in Parser::new(0).parse_all(component) {
        let Payload::ExportSection(exports) = payload? else { continue };
        for entry in exports.into_iter_with_offsets() {
            let (offset, export) = entry?;
            if export.name == name {
                // A byte of length and the name, a byte of kind, and the index in LEB128.
                let start = usize::try_from(offset)? + 1 + name.len() + 1;
                let length = component[start..].iter().take_while(|byte| **byte >= 0x80).count() + 1;
                return Ok(Some(start..start + length));
            }
        }
    }
    Ok(None)
}
