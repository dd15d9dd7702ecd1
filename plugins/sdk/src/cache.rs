//! Keeps what a plugin derives from the registry until the registry changes.

use std::sync::{Arc, Mutex, PoisonError};

use crate::registry;

/// Sessions with entries of their own each see another generation.
const GENERATIONS_KEPT: usize = 8;

/// For a `static`: a value for each recent [`registry::generation`].
pub struct RegistryCache<T>(Mutex<Vec<(u64, Arc<T>)>>);

impl<T> RegistryCache<T> {
    #[expect(clippy::new_without_default, reason = "a static needs a const function")]
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    /// The value for the entries that this call sees now.
    pub fn get(&self, derive: impl Fn() -> T) -> Arc<T> {
        let mut values = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        loop {
            let generation = registry::generation();
            if let Some((_, value)) = values.iter().find(|(known, _)| *known == generation) {
                return value.clone();
            }
            let value = derive();
            if registry::generation() == generation {
                values.truncate(GENERATIONS_KEPT - 1);
                values.insert(0, (generation, Arc::new(value)));
            }
        }
    }
}
