//! The resources that only stand for something.

use wasmtime::component::Resource;

use super::methods;
use super::wit::{messages, types};
use crate::Error;
use crate::call::route::Next;
use crate::call::{Guest, Object};
use crate::live::{Lock, Signal};

impl types::Host for Guest {
    fn convert_error(&mut self, error: Error) -> wasmtime::Result<types::Error> {
        Ok(error.into())
    }
}

impl messages::Host for Guest {}

impl types::HostHandle for Guest {
    methods!(Object: drop);
}

impl types::HostSignal for Guest {
    methods!(Signal: drop);
}

impl types::HostLock for Guest {
    methods!(Lock: drop);
}

impl types::HostNext for Guest {
    fn new(&mut self) -> wasmtime::Result<Resource<Next>> {
        Ok(self.give(Next::default())?)
    }

    methods!(Next: drop);
}
