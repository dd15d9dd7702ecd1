//! The host's interfaces, a module each.
//!
//! A module implements the generated traits for `Guest`. It reaches objects with `get`, `take` and
//! `give`, checks its grant with `check` or `denied`, and waits only inside `wait`, so that
//! cancellation ends the wait. A function with a `result` in WIT returns `crate::Result`; any other
//! returns `wasmtime::Result`, whose error is a trap. Only the functions that wait are bound as `async`,
//! which costs each call an allocation.
//!
//! A capability of the machine binds its own interface with `capability!`, and is added to `link`.

mod context;
pub(crate) mod convert;
mod files;
pub(crate) mod http;
mod jobs;
mod keep;
mod log;
pub(crate) mod output;
mod plugins;
pub(crate) mod processes;
mod registry;
mod server;
mod sessions;
mod settings;
mod stdio;
mod store;
mod streams;
mod tasks;
mod types;

use wasmtime::component::{HasSelf, Linker};

use crate::call::Guest;

pub(crate) use bindings::tenon::host as wit;

mod bindings {
    wasmtime::component::bindgen!({
        path: "../../wit",
        world: "tenon:plugin/kernel",
        imports: {
            "tenon:host/jobs.idle": async | trappable,
            "tenon:host/keep.acquire": async | trappable,
            "tenon:host/log.[method]feed.read": async | trappable,
            "tenon:host/log.[method]request.attachment": async | trappable,
            "tenon:host/log.[method]session.attach": async | trappable,
            "tenon:host/log.[method]session.attachment": async | trappable,
            "tenon:host/log.[method]session.commit": async | trappable,
            "tenon:host/log.[method]session.request": async | trappable,
            "tenon:host/log.[method]session.sync": async | trappable,
            "tenon:host/sessions": async | trappable,
            "tenon:host/settings.set": async | trappable,
            "tenon:host/store": async | trappable,
            "tenon:host/streams.[method]reader.read": async | trappable,
            "tenon:host/streams.[method]reader.read-all": async | trappable,
            "tenon:host/streams.[method]reader.read-line": async | trappable,
            "tenon:host/streams.[method]receiver.receive": async | trappable,
            "tenon:host/streams.[method]reply.read": async | trappable,
            "tenon:host/streams.[method]reply-writer.write": async | trappable,
            "tenon:host/streams.[method]sender.send": async | trappable,
            "tenon:host/streams.[method]writer.write": async | trappable,
            "tenon:host/tasks.[method]task.join": async | trappable,
            "tenon:host/tasks.sleep": async | trappable,
            "tenon:host/tasks.wait": async | trappable,
            default: trappable,
        },
        trappable_error_type: { "tenon:host/types.error" => crate::Error },
        with: {
            "tenon:host/types.handle": crate::call::Object,
            "tenon:host/types.signal": crate::live::Signal,
            "tenon:host/types.lock": crate::live::Lock,
            "tenon:host/types.next": crate::call::route::Next,
            "tenon:host/streams.buffer": crate::live::Buffer,
            "tenon:host/streams.reader": crate::live::Reader,
            "tenon:host/streams.writer": crate::live::Writer,
            "tenon:host/streams.reply": super::streams::Reply,
            "tenon:host/streams.reply-writer": super::streams::ReplyWriter,
            "tenon:host/streams.receiver": super::streams::Receiver,
            "tenon:host/streams.sender": super::streams::Sender,
            "tenon:host/tasks.task": crate::live::Task,
            "tenon:host/tasks.deadline": crate::call::Deadline,
            "tenon:host/registry.entry": crate::tree::Entry,
            "tenon:host/log.session": crate::live::Agent,
            "tenon:host/log.request": super::log::Request,
            "tenon:host/log.call": super::log::Call,
            "tenon:host/log.feed": super::log::Feed,
        },
    });
}

/// Whether any plugin may import this interface of the host. Those that reach beyond the plugin
/// check a finer grant at each use. All others need a `call` grant.
pub fn is_open(interface: &str) -> bool {
    const OPEN: &str =
        "types messages streams tasks keep store context settings registry log files http secrets processes";
    interface.strip_prefix("host/").is_some_and(|name| OPEN.split(' ').any(|open| open == name))
}

pub(crate) fn link(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    wasmtime_wasi::p2::add_to_linker_async(linker)?;
    bindings::Kernel::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)?;
    http::link(linker)?;
    files::link(linker)?;
    processes::link(linker)?;
    stdio::link(linker)?;
    server::link(linker)?;
    plugins::link(linker)?;
    Ok(())
}

/// Binds further host interfaces as `wit::NAME`, on the kernel's types, and defines `link` for them:
/// the imports, their modules, the functions or interfaces that wait, and the types to use.
macro_rules! capability {
    ($imports:tt, [$($interface:ident),+], waits: [$($waits:tt),+], { $($with:tt)* }) => {
        mod bindings {
            wasmtime::component::bindgen!({
                path: "../../wit",
                interfaces: $imports,
                imports: { $($waits: async | trappable,)+ default: trappable },
                trappable_error_type: { "tenon:host/types.error" => crate::Error },
                with: { "tenon:host/types": crate::imports::wit::types, $($with)* },
            });
        }
        use bindings::tenon::host as wit;

        pub(super) fn link(linker: &mut wasmtime::component::Linker<crate::call::Guest>) -> wasmtime::Result<()> {
            $(wit::$interface::add_to_linker::<_, wasmtime::component::HasSelf<_>>(linker, |guest| guest)?;)+
            Ok(())
        }
    };
}

/// The methods that resources have in common, for use inside their trait's `impl`.
macro_rules! methods {
    ($resource:ty: $($method:ident),+) => { $(crate::imports::methods!(@$method $resource);)+ };
    (@drop $resource:ty) => {
        fn drop(&mut self, this: wasmtime::component::Resource<$resource>) -> wasmtime::Result<()> {
            self.release(this.rep());
            Ok(())
        }
    };
    (@share $resource:ty) => {
        fn share(
            &mut self,
            this: wasmtime::component::Resource<$resource>,
        ) -> wasmtime::Result<wasmtime::component::Resource<crate::call::Object>> {
            Ok(self.give(crate::call::Object::new(self.get(&this)?))?)
        }
    };
    (@from_shared $resource:ty) => {
        fn from_shared(
            &mut self,
            handle: wasmtime::component::Resource<crate::call::Object>,
        ) -> crate::Result<wasmtime::component::Resource<$resource>> {
            self.give(self.get(&handle)?.downcast::<$resource>()?)
        }
    };
    (@ready $resource:ty) => {
        fn ready(
            &mut self,
            this: wasmtime::component::Resource<$resource>,
        ) -> wasmtime::Result<wasmtime::component::Resource<crate::live::Signal>> {
            Ok(self.give(crate::live::Signal::new(self.get(&this)?, |this| async move { this.ready().await }))?)
        }
    };
}

pub(crate) use {capability, methods};
