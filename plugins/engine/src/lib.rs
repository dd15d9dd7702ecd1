//! The `code/engine` service: Boa, with nothing added but two channels. What a program can do with them is up to
//! the runtime that its caller supplies.

mod typescript;

use std::cell::RefCell;
use std::path::Path;

use boa_engine::{Context, JsArgs, JsError, JsNativeError, JsResult, JsString, JsValue, NativeFunction, Source};

use exports::tenon::code::engine::Guest;
use tenon::host::streams::{Receiver, Sender};
use tenon::host::types::{Error, ErrorKind, Parcel};

wit_bindgen::generate!({
    path: "../../wit",
    inline: "package tenon:js-engine; world js-engine { export tenon:code/engine@0.1.0; }",
    world: "tenon:js-engine/js-engine",
    generate_all,
});

#[unsafe(link_section = "tenon:manifest")]
#[used]
static MANIFEST: [u8; include_bytes!("../plugin.yml").len()] = *include_bytes!("../plugin.yml");

const MAX_CALL_DEPTH: usize = 10_000;
const MAX_STACK_VALUES: usize = 1 << 20;

thread_local! {
    static CHANNELS: RefCell<Option<(Sender, Receiver)>> = const { RefCell::new(None) };
}

struct Engine;
export!(Engine);

impl Guest for Engine {
    fn run(runtime: String, body: String, outbox: Sender, inbox: Receiver) -> Result<(), Error> {
        let failure = |kind, code: &str, message| Error { kind, code: code.into(), message, details: None };
        let unparsed = |message| failure(ErrorKind::Invalid, "SYNTAX_ERROR", message);
        // The body starts on the first line, so that line numbers are its own.
        let source = typescript::to_javascript(&format!("(async function () {{ {body}\n}})"))
            .map_err(|fault| unparsed(format!("SyntaxError: {fault}")))?;

        // The instance may have served an earlier program, whose realm is garbage now.
        boa_engine::gc::force_collect();
        let mut context = Context::default();
        context.runtime_limits_mut().set_recursion_limit(MAX_CALL_DEPTH);
        context.runtime_limits_mut().set_stack_size_limit(MAX_STACK_VALUES);
        let main = evaluate(&source, "program", &mut context).map_err(|error| unparsed(error.to_string()))?;

        CHANNELS.set(Some((outbox, inbox)));
        let ended = drive(&runtime, main, &mut context);
        CHANNELS.set(None);
        ended.map_err(|error| failure(ErrorKind::Failed, "UNCAUGHT_ERROR", error.to_string()))
    }
}

fn evaluate(source: &str, name: &str, context: &mut Context) -> JsResult<JsValue> {
    context.eval(Source::from_bytes(source).with_path(Path::new(name)))
}

fn drive(runtime: &str, main: JsValue, context: &mut Context) -> JsResult<()> {
    evaluate(include_str!("long_strings.js"), "engine", context)?;
    let [send, receive] =
        [send, receive].map(|function| NativeFunction::from_fn_ptr(function).to_js_function(context.realm()).into());
    let idle = call(&evaluate(runtime, "runtime", context)?, &[main, send, receive], context)?;
    loop {
        context.run_jobs()?;
        if !call(&idle, &[], context)?.to_boolean() {
            return Ok(());
        }
    }
}

fn call(function: &JsValue, arguments: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let function = function.as_callable().ok_or_else(|| thrown("the runtime is not a function that returns one"))?;
    function.call(&JsValue::undefined(), arguments, context)
}

fn send(_: &JsValue, arguments: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let data = arguments.get_or_undefined(0).to_string(context)?.to_std_string_lossy();
    with_channels(|(outbox, _)| outbox.send(Parcel { data, handles: Vec::new() })).map(|()| JsValue::undefined())
}

fn receive(_: &JsValue, _: &[JsValue], _: &mut Context) -> JsResult<JsValue> {
    let parcel = with_channels(|(_, inbox)| inbox.receive())?.ok_or_else(|| thrown("the caller has gone"))?;
    Ok(JsString::from(parcel.data).into())
}

fn with_channels<T>(action: impl FnOnce(&(Sender, Receiver)) -> Result<T, Error>) -> JsResult<T> {
    CHANNELS.with_borrow(|channels| {
        action(channels.as_ref().ok_or_else(|| thrown("no program is running"))?)
            .map_err(|error| thrown(&error.message))
    })
}

fn thrown(message: &str) -> JsError {
    JsNativeError::error().with_message(message.to_owned()).into()
}
