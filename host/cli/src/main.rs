//! The `tenon` command. It chooses a profile and runs it; the profile's plugins do the rest.

mod arguments;
mod author;
mod control;
mod diagnostics;
mod manual;
mod options;
mod plugin;
mod run;
mod shipped;
mod timings;

use std::io::{ErrorKind, Write};

use anyhow::Result;
use tenon_compose::{Home, Library};
use tokio::runtime::Builder;

use arguments::Request;

const FAILED: u8 = 1;

fn main() {
    tenon_os::process::serve_if_keeper();
    diagnostics::install();
    exit(serve(std::env::args_os().collect()).unwrap_or_else(|error| match error.downcast_ref::<clap::Error>() {
        Some(usage) => {
            let _ = usage.print();
            u8::try_from(usage.exit_code()).unwrap_or(FAILED)
        }
        None if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) => 0,
        None => {
            diagnostics::say("error", format_args!("{error:#}"));
            FAILED
        }
    }))
}

fn serve(arguments: Vec<std::ffi::OsString>) -> Result<u8> {
    let home = Home::from_env()?;
    let library = Library { home: home.clone(), shipped: shipped::files() };
    let request = arguments::parse(library.clone(), arguments)?;
    if !matches!(request, Request::Print(_)) {
        home.create()?;
    }
    match request {
        Request::Print(text) => Ok(std::io::stdout().write_all(&text).map(|()| 0)?),
        Request::Plugin(arguments, patches) => plugin::run(library, arguments, patches),
        Request::Start { composer, options, timings, one_thread } => {
            let threads = if one_thread { Builder::new_current_thread() } else { Builder::new_multi_thread() };
            block_on(threads, run::run(home, composer, options, timings))
        }
    }
}

fn block_on(mut threads: Builder, work: impl Future<Output = Result<u8>>) -> Result<u8> {
    let runtime = threads.enable_all().build()?;
    let outcome = runtime.block_on(work);
    // Dropping it would wait for a read of standard input, which may never end.
    std::mem::forget(runtime);
    outcome
}

fn exit(code: u8) -> ! {
    control::close();
    tenon_os::terminal::restore();
    std::process::exit(code.into())
}
