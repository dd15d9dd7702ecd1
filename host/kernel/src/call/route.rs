//! Carries a call of a routed import to whoever exports it. It knows the five shapes, and nothing
//! about any one interface.

use std::sync::Arc;

use tenon_compose::Key;
use wasmtime::component::Val;
use wasmtime::{AsContextMut, StoreContextMut};

use super::{Cancel, Frame, Guest, Object, Payload, Scope, invoke};
use crate::live::{Agent, mailbox};
use crate::plugin::Shape;
use crate::tree::{Entry, Mount};
use crate::{Error, Kind, Result};

/// One function that a plugin imports.
pub(crate) struct Route {
    pub interface: Arc<str>,
    pub function: String,
    pub shape: Shape,
}

/// A waterfall's token. One that a guest made has no rest, and dispatches afresh.
#[derive(Default)]
pub struct Next(Option<Rest>);

#[derive(Clone)]
struct Rest {
    interface: Arc<str>,
    chain: Arc<[Arc<Mount>]>,
    position: usize,
    dispatcher: Arc<Mount>,
    /// The borrowed arguments at dispatch, which no listener may exchange.
    fixed: Arc<[Object]>,
}

impl Route {
    pub async fn call(
        &self,
        mut store: StoreContextMut<'_, Guest>,
        arguments: &[Val],
        results: &mut [Val],
    ) -> wasmtime::Result<()> {
        let arguments = Payload::take(store.as_context_mut(), arguments.to_vec())?;
        let (frame, cancel) = (store.data().frame().clone(), store.data().cancel());
        let session = arguments.objects.iter().find_map(|passed| passed.object.downcast::<Agent>().ok());
        let scope = session.as_ref().map_or_else(|| frame.scope.clone(), Scope::of);
        let excuse = frame.excuse();
        let outcome = Dispatch { route: self, frame: &frame, scope, cancel }.run(arguments).await;
        drop(excuse);
        let outcome = outcome
            .unwrap_or_else(|error| Payload::default().value(Val::Result(Err(Some(Box::new(error.into_val()))))));
        let (values, _) = outcome.give(store.as_context_mut())?;
        results.iter_mut().zip(values).for_each(|(slot, value)| *slot = value);
        Ok(())
    }
}

struct Dispatch<'a> {
    route: &'a Route,
    frame: &'a Frame,
    scope: Scope,
    cancel: Cancel,
}

impl Dispatch<'_> {
    async fn run(&self, arguments: Payload) -> Result<Payload> {
        let (kernel, interface) = (&self.frame.kernel, &self.route.interface);
        match self.route.shape {
            Shape::Service => {
                let realm = self.frame.mount.spec().realms.get(&**interface);
                let provider = kernel.tree().provider(self.scope.level, interface, realm.map_or("", String::as_str))?;
                self.call(provider, &self.frame.mount, arguments).await
            }
            Shape::Addressed => {
                let owner = first::<Entry>(&arguments)?.owner_for(interface)?;
                self.call(owner, &self.frame.mount, arguments).await
            }
            Shape::Waterfall { echoes } => self.waterfall(arguments, echoes).await,
            Shape::Serial => {
                for listener in self.listeners() {
                    let answer = self.call(listener, &self.frame.mount, arguments.clone()).await?;
                    if !matches!(answer.values.first(), Some(Val::Result(Ok(Some(value)))) if **value == Val::Option(None))
                    {
                        return Ok(answer);
                    }
                }
                Ok(Payload::default().value(Val::Result(Ok(Some(Box::new(Val::Option(None)))))))
            }
            Shape::Emit => {
                mailbox::emit(kernel, &self.scope, Some(self.frame), interface, &arguments);
                Ok(Payload::default())
            }
        }
    }

    fn listeners(&self) -> Vec<Arc<Mount>> {
        self.frame.kernel.tree().listeners(&self.scope, &self.route.interface).cloned().collect()
    }

    async fn call(&self, callee: Arc<Mount>, caller: &Arc<Mount>, arguments: Payload) -> Result<Payload> {
        let Route { interface, function, .. } = self.route;
        // A provider built on an earlier version of the interface may lack a later function.
        if !callee.version.plugin.contract.exports_function(interface, function) {
            let message = format!("plugin `{}` has no `{function}` in `{interface}`; update it", callee.row.id);
            return Err(Error::new(Kind::Unavailable, "NO_FUNCTION", message));
        }
        let frame = self.frame.child(callee, self.scope.clone(), self.cancel.clone()).called_by(Some(caller.clone()));
        invoke(frame, interface, function, arguments).await
    }

    async fn waterfall(&self, mut arguments: Payload, echoes: bool) -> Result<Payload> {
        let (mount, interface) = (&self.frame.mount, &self.route.interface);
        let borrowed = arguments.objects.iter().skip(1).filter(|passed| !passed.owned).map(|passed| &passed.object);
        let rest = match first::<Next>(&arguments)?.0.clone() {
            Some(rest) => {
                let unchanged = borrowed.clone().count() == rest.fixed.len()
                    && borrowed.zip(&*rest.fixed).all(|(now, then)| now.same(then));
                if rest.interface != *interface || !unchanged {
                    let message = format!(
                        "plugin `{}` must pass on the token and handles that `{interface}` gave it",
                        mount.row.id
                    );
                    return Err(Error::new(Kind::Denied, "CHANGED_INPUT", message));
                }
                rest
            }
            None => {
                mount
                    .spec()
                    .grant
                    .check(Key::Call, interface)
                    .map_err(|denial| Error::denied(&mount.row.id, denial))?;
                let tree = self.frame.kernel.tree();
                let default = tree.default_of(self.scope.level, interface);
                let chain = tree.listeners(&self.scope, interface).chain(default).cloned().collect();
                Rest {
                    interface: interface.clone(),
                    chain,
                    position: 0,
                    dispatcher: mount.clone(),
                    fixed: borrowed.cloned().collect(),
                }
            }
        };
        let Some(listener) = rest.chain.get(rest.position).cloned() else {
            let no_default =
                || Error::new(Kind::Unavailable, "NO_PROVIDER", format!("no plugin is the default of `{interface}`"));
            return echoes.then(|| arguments.echo().ok()).flatten().ok_or_else(no_default);
        };
        let dispatcher = rest.dispatcher.clone();
        arguments.objects[0].object = Object::new(Arc::new(Next(Some(Rest { position: rest.position + 1, ..rest }))));
        self.call(listener, &dispatcher, arguments).await
    }
}

fn first<T: Send + Sync + 'static>(arguments: &Payload) -> Result<Arc<T>> {
    arguments.objects.first().ok_or_else(Guest::stale)?.object.downcast()
}
