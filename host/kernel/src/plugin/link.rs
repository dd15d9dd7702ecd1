//! Joins compiled code to the host's interfaces, and each routed import to its route.

use std::collections::HashMap;
use std::sync::Arc;

use wasmtime::component::{Component, ComponentExportIndex, InstancePre, Linker};

use super::{Contract, Shape};
use crate::call::Guest;
use crate::call::route::Route;

pub(crate) struct Linked {
    pub pre: InstancePre<Guest>,
    /// Each function's index, and how many results it has.
    exports: HashMap<String, HashMap<String, (ComponentExportIndex, usize)>>,
}

impl Linked {
    pub(super) fn new(host: &Linker<Guest>, component: &Component, contract: &Contract) -> wasmtime::Result<Self> {
        let mut linker = host.clone();
        for (name, import) in &contract.imports {
            let Some(shape) = import.shape else { continue };
            let mut instance = linker.instance(&import.id)?;
            for function in import.functions.keys() {
                let route = Arc::new(Route { interface: name.as_str().into(), function: function.clone(), shape });
                instance.func_new_async(function, move |store, _, arguments, results| {
                    let route = route.clone();
                    Box::new(async move { route.call(store, arguments, results).await })
                })?;
            }
        }
        let exports = contract.exports.iter().map(|(name, export)| {
            let instance = component.get_export_index(None, export.id.as_str());
            let results = usize::from(export.shape != Some(Shape::Emit));
            let functions = export.functions.keys().filter_map(|function| {
                Some((function.clone(), (component.get_export_index(instance.as_ref(), function.as_str())?, results)))
            });
            (name.clone(), functions.collect())
        });
        Ok(Self { pre: linker.instantiate_pre(component)?, exports: exports.collect() })
    }

    pub fn export(&self, interface: &str, function: &str) -> Option<(ComponentExportIndex, usize)> {
        self.exports.get(interface)?.get(function).copied()
    }
}
