//! Server-sent events, from bytes that may be split anywhere.
//!
//! A `data` line that parses is an event at once, without a copy. So a server that leaves out the blank lines
//! works too.

/// The longest line or event.
pub const LIMIT: usize = 32 << 20;

pub enum Fault {
    TooLong,
    NotJson(serde_json::Error),
}

#[derive(Default)]
pub struct Events {
    /// The line that has not ended yet.
    partial: Vec<u8>,
    /// The data so far of an event that has several lines.
    pending: String,
    /// The last line ended in CR, so an LF that follows belongs to it.
    after_return: bool,
    /// Lines that are no part of any event: a server that does not stream, or an error page.
    pub stray: String,
}

type Sink<'a> = dyn FnMut(&str) -> serde_json::Result<()> + 'a;

impl Events {
    pub fn feed(&mut self, bytes: &[u8], sink: &mut Sink) -> Result<(), Fault> {
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', b'\r', bytes) {
            let line = &bytes[std::mem::replace(&mut start, end + 1)..end];
            let after_return = std::mem::replace(&mut self.after_return, bytes[end] == b'\r');
            if !self.partial.is_empty() {
                let mut whole = std::mem::take(&mut self.partial);
                whole.extend_from_slice(line);
                self.line(&whole, sink)?;
            } else if !(after_return && line.is_empty() && bytes[end] == b'\n') {
                self.line(line, sink)?;
            }
        }
        self.partial.extend_from_slice(&bytes[start..]);
        if self.partial.len() + self.pending.len() + self.stray.len() > LIMIT { Err(Fault::TooLong) } else { Ok(()) }
    }

    /// Takes a last event that lacks its line ending. One that was cut short is left out.
    pub fn end(&mut self, sink: &mut Sink) {
        let _ = self.feed(b"\n\n\n", sink);
    }

    fn line(&mut self, line: &[u8], sink: &mut Sink) -> Result<(), Fault> {
        if line.is_empty() {
            let data = std::mem::take(&mut self.pending);
            return if data.is_empty() { Ok(()) } else { sink(&data).map_err(Fault::NotJson) };
        }
        // The strict check is several times faster than the lossy one.
        let line = str::from_utf8(line).map_or_else(|_| String::from_utf8_lossy(line), Into::into);
        let line = line.trim_start_matches('\u{feff}');
        if let Some(data) = line.strip_prefix("data:").map(str::trim_ascii) {
            if !self.pending.is_empty() {
                self.pending.extend(["\n", data]);
            } else if !data.is_empty() && sink(data).is_err() {
                self.pending.push_str(data);
            }
        } else if let Some(error) = line.strip_prefix("error:") {
            sink(&format!(r#"{{"error":{error}}}"#)).map_err(Fault::NotJson)?;
        } else if ![":", "event:", "id:", "retry:"].iter().any(|field| line.starts_with(field)) {
            self.stray.extend([line, "\n"]);
        }
        Ok(())
    }
}
