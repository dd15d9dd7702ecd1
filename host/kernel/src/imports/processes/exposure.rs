//! The patch and plugin files that a confined program could write. Whoever changes one can use any grant.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tenon_compose::Pin;
use tenon_os::sandbox::Confinement;

use crate::{Kernel, Result};

static RUNNING: Mutex<Vec<Weak<Exposure>>> = Mutex::new(Vec::new());

/// It must last until all of the program has ended. A sandbox alone is not enough: not every tier can protect a
/// file, and none can protect one that is missing or is replaced from outside.
pub struct Exposure {
    writable: Vec<PathBuf>,
    pins: Mutex<BTreeMap<PathBuf, Pin>>,
}

impl Exposure {
    /// Pins the files in the confinement's reach, and has it protect them.
    pub fn guard(kernel: &Kernel, confinement: &mut Confinement) -> Result<Arc<Self>> {
        let exposure = Arc::new(Self { writable: confinement.writable.clone(), pins: Mutex::default() });
        let mut running = RUNNING.lock();
        running.retain(|exposure| exposure.strong_count() > 0);
        running.push(Arc::downgrade(&exposure));
        drop(running);
        exposure.pin(kernel)?;
        confinement.protected.extend(exposure.pins.lock().keys().filter(|file| file.exists()).cloned());
        Ok(exposure)
    }

    fn pin(&self, kernel: &Kernel) -> Result<()> {
        let real = |path: &Path| path.canonicalize().ok();
        let roots = LazyCell::new(|| Vec::from_iter(self.writable.iter().filter_map(|root| real(root))));
        let is_writable = |path| real(path).is_some_and(|path| roots.iter().any(|root| path.starts_with(root)));
        let (files, mut pins, mut known) = (kernel.composer.files_in_force(), self.pins.lock(), HashMap::new());
        for file in files.iter() {
            // Any step of the way could be made to lead elsewhere.
            let mut steps = file.ancestors();
            if !pins.contains_key(file) && steps.any(|step| *known.entry(step).or_insert_with(|| is_writable(step))) {
                pins.insert(file.clone(), kernel.home.pin(file)?);
            }
        }
        Ok(())
    }
}

/// For files that have come into force since a program started.
pub(crate) fn pin_exposed_files(kernel: &Kernel) -> Result<()> {
    let running = Vec::from_iter(RUNNING.lock().iter().filter_map(Weak::upgrade));
    running.iter().try_for_each(|exposure| exposure.pin(kernel))
}
