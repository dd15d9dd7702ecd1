//! From TypeScript to JavaScript. Types are blanked out, so positions in errors are those of the source.

use std::sync::mpsc::{Sender, channel};

use swc_common::errors::{DiagnosticBuilder, Emitter, HANDLER, Handler};
use swc_common::{GLOBALS, Globals, SourceMap, Span, sync::Lrc};
use swc_ts_fast_strip::{Mode, Options, operate};

/// The error names the first fault and its line.
pub fn to_javascript(source: &str) -> Result<String, String> {
    // Enums and parameter properties need code in their place.
    convert(source, Mode::StripOnly).or_else(|_| convert(source, Mode::Transform))
}

fn convert(source: &str, mode: Mode) -> Result<String, String> {
    let (files, (faults, found)) = (Lrc::<SourceMap>::default(), channel());
    let handler = Handler::with_emitter(false, false, Box::new(Collect(faults)));
    let options = Options { module: Some(false), mode, ..Options::default() };
    let converted =
        GLOBALS.set(&Globals::new(), || HANDLER.set(&handler, || operate(&files, &handler, source.into(), options)));
    converted.map(|output| output.code).map_err(|error| {
        let Ok((message, span)) = found.try_recv() else { return error.message };
        match span.and_then(|span| files.try_lookup_char_pos(span.lo).ok()) {
            Some(place) => format!("{message} (line {})", place.line),
            None => message,
        }
    })
}

struct Collect(Sender<(String, Option<Span>)>);

impl Emitter for Collect {
    fn emit(&mut self, fault: &mut DiagnosticBuilder<'_>) {
        let _ = self.0.send((fault.message(), fault.span.primary_span()));
    }
}
