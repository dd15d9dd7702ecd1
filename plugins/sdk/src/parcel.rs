//! Parcels as JSON with resources beside it: the input and result of tasks, and the values in `keep`.

use serde::{Serialize, de::DeserializeOwned};

use crate::types::Handle;
use crate::{Error, Parcel, Result, Scope, keep};

/// A resource that can be put in a parcel.
pub trait Share {
    fn share(&self) -> Handle;
}

/// A resource that can be taken from a parcel.
pub trait FromShared: Sized {
    fn from_shared(handle: &Handle) -> Result<Self>;
}

impl Parcel {
    pub fn empty() -> Self {
        Self::text("")
    }

    pub fn text(data: impl Into<String>) -> Self {
        Self { data: data.into(), handles: Vec::new() }
    }

    pub fn json(value: &impl Serialize) -> Result<Self> {
        Ok(Self::text(serde_json::to_string(value)?))
    }

    /// Adds a resource after those that are there.
    pub fn with(mut self, resource: &impl Share) -> Self {
        self.handles.push(resource.share());
        self
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(serde_json::from_str(&self.data)?)
    }

    /// The resource at `index`, in the order of adding.
    pub fn get<R: FromShared>(&self, index: usize) -> Result<R> {
        let missing = || Error::invalid("NO_HANDLE", format!("the parcel has no handle at position {index}"));
        R::from_shared(self.handles.get(index).ok_or_else(missing)?)
    }

    /// The last resource, which is where a stream's producer finds its writer.
    pub fn last<R: FromShared>(&self) -> Result<R> {
        self.get(self.handles.len().saturating_sub(1))
    }
}

/// JSON values in the row's volatile store: `Scope::Session.kept("count")`.
impl Scope {
    pub fn kept<T: DeserializeOwned>(self, key: &str) -> Result<Option<T>> {
        keep::get(self, key)?.map(|kept| kept.value.parse()).transpose()
    }

    pub fn keep(self, key: &str, value: &impl Serialize) -> Result<()> {
        keep::put(self, key, Some(Parcel::json(value)?), None)
    }
}
