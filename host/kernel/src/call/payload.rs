//! Values between two stores. A handle means something only in its own store, so a value in flight
//! has a gap for each, and the objects travel beside it, to be minted again on arrival.

use std::any::Any;
use std::sync::Arc;

use tokio::sync::OwnedSemaphorePermit;
use wasmtime::StoreContextMut;
use wasmtime::component::{Resource, ResourceAny, ResourceType, Val};

use super::Guest;
use crate::live::Buffer;
use crate::tree::RowState;
use crate::{Error, Kind, Result};

/// Any host resource.
#[derive(Clone)]
pub struct Object {
    value: Arc<dyn Any + Send + Sync>,
    class: &'static Class,
}

/// The few operations that need a resource's static type.
struct Class {
    ty: fn() -> ResourceType,
    mint: fn(StoreContextMut<Guest>, u32) -> wasmtime::Result<ResourceAny>,
    redeem: fn(StoreContextMut<Guest>, ResourceAny) -> wasmtime::Result<u32>,
}

impl Object {
    pub(crate) fn new<T: Any + Send + Sync>(value: Arc<T>) -> Self {
        let class = &const {
            Class {
                ty: ResourceType::host::<T>,
                mint: |store, rep| Resource::<T>::new_own(rep).try_into_resource_any(store),
                redeem: |store, handle| Ok(handle.try_into_resource::<T>(store)?.rep()),
            }
        };
        Self { value, class }
    }

    pub(crate) fn downcast<T: Any + Send + Sync>(&self) -> Result<Arc<T>> {
        let wrong = |_| Error::new(Kind::Invalid, "WRONG_HANDLE", "the handle is of another type");
        self.value.clone().downcast().map_err(wrong)
    }

    pub(crate) fn same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.value, &other.value)
    }

    /// The host memory that holding it keeps in use.
    pub(crate) fn weight(&self) -> usize {
        const OVERHEAD: usize = 64 << 10;
        let held = match self.value.downcast_ref::<Self>() {
            Some(inner) => inner.weight(),
            None => self.value.downcast_ref::<Buffer>().map_or(0, Buffer::len),
        };
        let capture = self.value.downcast_ref::<crate::imports::processes::Capture>();
        held.max(capture.map_or(OVERHEAD, |capture| capture.capacity.max(OVERHEAD)))
    }
}

/// What one call of a plugin leaves for another.
#[derive(Clone, Default)]
pub struct Parcel {
    pub data: String,
    pub objects: Vec<Object>,
    _charge: Option<Arc<OwnedSemaphorePermit>>,
}

impl Parcel {
    pub(crate) fn new(data: String, objects: Vec<Object>) -> Self {
        Self { data, objects, _charge: None }
    }

    pub(crate) fn weight(&self) -> usize {
        const OVERHEAD: usize = 1024;
        OVERHEAD + self.data.len() + self.objects.iter().map(Object::weight).sum::<usize>()
    }

    /// Counts against the row for as long as the host holds it.
    pub(crate) fn charged_to(self, row: &RowState) -> Result<Self> {
        Ok(Self { _charge: Some(Arc::new(row.charge(self.weight())?)), ..self })
    }
}

#[derive(Clone)]
pub(crate) struct Passed {
    pub object: Object,
    pub owned: bool,
}

/// Arguments or results, with the objects of their gaps in order.
#[derive(Clone, Default)]
pub(crate) struct Payload {
    pub values: Vec<Val>,
    pub objects: Vec<Passed>,
}

/// No WIT name is empty, so no real value looks like this.
const GAP: Val = Val::Enum(String::new());

impl Payload {
    pub fn value(mut self, value: Val) -> Self {
        self.values.push(value);
        self
    }

    pub fn borrow<T: Any + Send + Sync>(mut self, object: Arc<T>) -> Self {
        self.objects.push(Passed { object: Object::new(object), owned: false });
        self.value(GAP)
    }

    pub fn parcel(mut self, parcel: Parcel) -> Self {
        let handles = Val::List(vec![GAP; parcel.objects.len()]);
        let wrapped = parcel.objects.into_iter().map(|object| Object::new(Arc::new(object)));
        self.objects.extend(wrapped.map(|object| Passed { object, owned: true }));
        self.value(Val::Record(vec![("data".into(), Val::String(parcel.data)), ("handles".into(), handles)]))
    }

    /// Reads a routed function's `result<T, error>`.
    pub fn into_result(mut self) -> Result<Option<Val>> {
        match self.values.pop() {
            Some(Val::Result(Err(Some(error)))) => Err(Error::from_val(*error)),
            Some(Val::Result(Ok(value))) => Ok(value.map(|value| *value)),
            _ => Ok(None),
        }
    }

    pub fn into_parcel(mut self) -> Result<Parcel> {
        let handles = std::mem::take(&mut self.objects);
        let objects =
            handles.iter().map(|passed| Ok(Object::clone(&*passed.object.downcast()?))).collect::<Result<_>>()?;
        let Some(Val::Record(fields)) = self.into_result()? else { return Ok(Parcel::default()) };
        let data =
            fields.into_iter().find_map(|(_, value)| if let Val::String(data) = value { Some(data) } else { None });
        Ok(Parcel::new(data.unwrap_or_default(), objects))
    }

    /// The last argument, as a successful result.
    pub fn echo(mut self) -> wasmtime::Result<Self> {
        let mut last = self.values.pop();
        let mut gaps = 0;
        visit_handles(last.as_mut_slice(), &mut |_| {
            gaps += 1;
            Ok(())
        })?;
        let objects = self.objects.split_off(self.objects.len() - gaps);
        Ok(Self { values: vec![Val::Result(Ok(last.map(Box::new)))], objects })
    }

    /// Takes the values' handles out of `store`.
    pub fn take(mut store: StoreContextMut<Guest>, mut values: Vec<Val>) -> wasmtime::Result<Self> {
        let mut objects = Vec::new();
        visit_handles(&mut values, &mut |value| {
            let Val::Resource(handle) = std::mem::replace(value, GAP) else { return Ok(()) };
            objects.push(Passed { object: redeem(&mut store, handle)?, owned: handle.owned() });
            Ok(())
        })?;
        Ok(Self { values, objects })
    }

    /// Mints the objects in `store`. Borrowed ones stay the host's, and go with `reclaim`.
    pub fn give(self, mut store: StoreContextMut<Guest>) -> wasmtime::Result<(Vec<Val>, Vec<ResourceAny>)> {
        let Self { mut values, objects } = self;
        let mut lent = Vec::new();
        if objects.is_empty() {
            return Ok((values, lent));
        }
        let mut objects = objects.into_iter();
        visit_handles(&mut values, &mut |value| {
            let Passed { object, owned } =
                objects.next().ok_or_else(|| wasmtime::format_err!("a handle is missing"))?;
            let mint = object.class.mint;
            let rep = store.data_mut().hold(object)?;
            let handle = mint(wasmtime::AsContextMut::as_context_mut(&mut store), rep)?;
            lent.extend((!owned).then_some(handle));
            *value = Val::Resource(handle);
            Ok(())
        })?;
        Ok((values, lent))
    }
}

pub(super) fn reclaim(mut store: StoreContextMut<Guest>, lent: Vec<ResourceAny>) -> wasmtime::Result<()> {
    lent.into_iter().try_for_each(|handle| redeem(&mut store, handle).map(drop))
}

fn redeem(store: &mut StoreContextMut<Guest>, handle: ResourceAny) -> wasmtime::Result<Object> {
    let class = store.data().objects().map(|object| object.class).find(|class| (class.ty)() == handle.ty());
    let rep = (class.ok_or_else(Guest::stale)?.redeem)(wasmtime::AsContextMut::as_context_mut(store), handle)?;
    let guest = store.data_mut();
    let object = if handle.owned() { guest.release(rep) } else { guest.object(rep).cloned() };
    Ok(object.ok_or_else(Guest::stale)?)
}

fn visit_handles(values: &mut [Val], visit: &mut dyn FnMut(&mut Val) -> wasmtime::Result<()>) -> wasmtime::Result<()> {
    use std::slice::from_mut;
    for value in values {
        match value {
            Val::Resource(_) => visit(value)?,
            Val::Enum(name) if name.is_empty() => visit(value)?,
            Val::List(items) | Val::Tuple(items) => visit_handles(items, visit)?,
            Val::Record(fields) => {
                fields.iter_mut().try_for_each(|(_, field)| visit_handles(from_mut(field), visit))?
            }
            Val::Variant(_, Some(inner))
            | Val::Option(Some(inner))
            | Val::Result(Ok(Some(inner)) | Err(Some(inner))) => {
                visit_handles(from_mut(inner), visit)?;
            }
            _ => {}
        }
    }
    Ok(())
}
